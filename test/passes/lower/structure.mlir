// Kernels, roles and barriers.
// RUN: warpsmith-opt %s --tile-allocate-shared --tile-to-nvvm --cse \
// RUN:   | FileCheck %s --implicit-check-not=tile.

#a = #tile.layout<registers [2:(0, 1), 2:(8, 0), 2:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps []>
#source = #tile.strided<<operand 0> + 0, extents [64, m], strides [64]>
!a = !tile.frag<16x16xf16, #a>
!small = !tile.smem<16x16xf16, swizzle 32>
!map = !tile.tensor_map<f16, rank 2, box 64, swizzle 128>

// A tensor map stays in the constant bank, where TMA can read it.
// CHECK-LABEL: llvm.func @entry(
// CHECK-SAME: %arg0: !llvm.ptr {llvm.align = 64 : i64, llvm.byval = !llvm.array<128 x i8>, nvvm.grid_constant}
// CHECK-SAME: %arg1: !llvm.ptr<1>
// CHECK-SAME: nvvm.cluster_dim = array<i32: 2, 1, 1>
// CHECK-SAME: nvvm.reqntid = array<i32: 128, 1, 1>
tile.kernel @entry(%map: !map {tile.from = #source},
    %x: !tile.buffer<f16> {tile.from = #tile.memory<operand 0>})
    attributes {target = "sm_90a", warps = 4 : i32, grid = #sym.dim<1>, cluster = 2 : i32} {
  // CHECK: nvvm.fence.sync_restrict
  // CHECK-NEXT: nvvm.cluster.arrive.relaxed
  // CHECK-NEXT: nvvm.cluster.wait
  // CHECK-NEXT: nvvm.barrier0
  tile.sync cluster
  tile.sync group
}

// The other role comes to the cluster's barrier when it has ended.
// CHECK-LABEL: llvm.func @cluster_sync_in_a_role(
tile.kernel @cluster_sync_in_a_role()
    attributes {target = "sm_90a", warps = 2 : i32, grid = #sym.dim<1>, cluster = 2 : i32} {
  tile.roles {
    // CHECK: scf.if
    // CHECK: nvvm.cluster.wait
    tile.role 1 x 1 warps {
    ^bb0(%group: i32):
      tile.sync cluster
    }
    // CHECK: else
    // CHECK: nvvm.cluster.arrive.relaxed
    // CHECK-NEXT: nvvm.cluster.wait
    tile.role 1 x 1 warps { ^bb0(%group: i32): }
  }
}

// CHECK-LABEL: llvm.func @roles(
tile.kernel @roles(%n: i32 {tile.from = #sym.dim<n>})
    attributes {target = "sm_90a", warps = 12 : i32, grid = #sym.dim<1>} {
  tile.roles {
    // CHECK: scf.if
    // CHECK-NEXT: nvvm.setmaxregister increase 232
    tile.role 2 x 4 warps registers 232 {
    ^bb0(%group: i32):
      // The last group hands group 0 its first turn.
      // CHECK: scf.if
      // CHECK: nvvm.barrier.arrive
      // CHECK: nvvm.read.ptx.sreg.nctaid.x
      // CHECK: scf.for %{{.*}} to %arg0
      tile.work %n alternating {
      ^bb0(%item: i32):
        // CHECK: nvvm.barrier id = %{{.*}} number_of_threads = %c256
        // CHECK: nvvm.barrier id = %{{.*}} number_of_threads = %c128
        // CHECK: nvvm.barrier.arrive id = %{{.*}} number_of_threads = %c256
        tile.turn take
        tile.sync group
        tile.turn pass
      }
      // CHECK: nvvm.barrier id = %c3{{.*}} number_of_threads = %c256
      tile.sync role
    }
    // CHECK: } else {
    // CHECK-NEXT: nvvm.setmaxregister decrease 40
    // CHECK: nvvm.elect.sync
    // CHECK: nvvm.bar.warp.sync
    tile.role 1 x 4 warps registers 40 single { ^bb0(%group: i32): }
  }
}

// One thread draws, between fences, and tells the others through shared memory.
// CHECK-LABEL: llvm.func @ticket(
tile.kernel @ticket(%x: !tile.buffer<i32> {tile.from = #tile.memory<counters 0>})
    attributes {target = "sm_80", warps = 4 : i32, grid = #sym.dim<1>} {
  // CHECK: nvvm.barrier0
  // CHECK: scf.if
  // CHECK: nvvm.memory.barrier <gpu>
  // CHECK: %[[DRAWN:.*]] = llvm.atomicrmw add
  // CHECK-NEXT: nvvm.memory.barrier <gpu>
  // CHECK-NEXT: llvm.store %[[DRAWN]]
  // CHECK: nvvm.barrier0
  // CHECK: llvm.load {{.*}} : !llvm.ptr<3> -> i32
  %index = tile.cluster_index
  %last = tile.ticket %x[%index] of %index : !tile.buffer<i32>
  scf.if %last {
    tile.sync group
  }
}

// Eight f16 elements cross the back edge as four registers.
// CHECK-LABEL: llvm.func @carried_fragment(
tile.kernel @carried_fragment() attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  // CHECK: scf.for unsigned {{.*}} -> (i32, i32, i32, i32)
  %n = tile.cluster_index
  %tile = tile.alloc : !small
  %first = tile.load %tile[0, 0] : !small -> !a
  %last = scf.for unsigned %i = %n to %n step %n iter_args(%a = %first) -> !a : i32 {
    tile.store %a, %tile : !a, !small
    scf.yield %a : !a
  }
}
