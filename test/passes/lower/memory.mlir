// Fragments in and out of shared and global memory.
// RUN: warpsmith-opt %s --tile-allocate-shared --tile-to-nvvm --cse \
// RUN:   | FileCheck %s --implicit-check-not=tile.

#a = #tile.layout<registers [2:(0, 1), 2:(8, 0), 2:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps []>
#b = #tile.layout<registers [2:(0, 1), 2:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps []>
!a = !tile.frag<16x16xf16, #a>
!b = !tile.frag<8x16xf16, #b>
!small = !tile.smem<16x16xf16, swizzle 32>
!square = !tile.smem<64x64xf16, swizzle 128>
#copy = #tile.layout<registers [8:(0, 1)], lanes [8:(0, 8), 4:(1, 0)], warps []>
#replicated = #tile.layout<registers [], lanes [8:(0, 1), 4:(0, 0)], warps []>

// CHECK-LABEL: llvm.func @matrices(
tile.kernel @matrices() attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  // CHECK: nvvm.ldmatrix {{.*}}layout = #nvvm.mma_layout<row>, num = 4
  // CHECK: nvvm.stmatrix {{.*}}layout = #nvvm.mma_layout<row>
  %tile = tile.alloc : !small
  %a = tile.load %tile[0, 0] : !small -> !a
  tile.store %a, %tile : !a, !small
  // CHECK: nvvm.ldmatrix {{.*}}layout = #nvvm.mma_layout<col>, num = 2
  %turned = tile.transpose %tile : !small
  %b = tile.load %turned[8, 0] : !tile.smem<16x16xf16, swizzle 32, transposed> -> !b
  tile.store %b, %tile : !b, !small
}

// CHECK-LABEL: llvm.func @without_stmatrix(
tile.kernel @without_stmatrix() attributes {target = "sm_80", warps = 1 : i32, grid = #sym.dim<1>} {
  // CHECK: nvvm.ldmatrix
  // CHECK-COUNT-4: llvm.store {{.*}} : i32, !llvm.ptr<3>
  %tile = tile.alloc : !small
  %a = tile.load %tile[0, 0] : !small -> !a
  tile.store %a, %tile : !a, !small
}

// CHECK-LABEL: llvm.func @from_a_peer(
tile.kernel @from_a_peer()
    attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>, cluster = 2 : i32} {
  // CHECK: %[[RANK:.*]] = nvvm.read.ptx.sreg.cluster.ctarank
  // CHECK: %[[PEER:.*]] = nvvm.mapa %{{.*}}, %[[RANK]]
  // CHECK-NEXT: llvm.load %[[PEER]] {alignment = 16 : i64} : !llvm.ptr<7> -> vector<4xi32>
  %rank = tile.rank
  %tile = tile.alloc : !square
  %rows = tile.load %tile[0, 0] from %rank : !square -> !tile.frag<4x64xf16, #copy>
  tile.store %rows, %tile : !tile.frag<4x64xf16, #copy>, !square
  // Without the acquire, the peer could exit with that load in flight.
  // CHECK: nvvm.fence.sync_restrict {order = #nvvm.mem_order<acquire>}
  // CHECK: nvvm.cluster.arrive.relaxed
  tile.sync cluster
}

// A condition predicates the access; it does not branch.
// CHECK-LABEL: llvm.func @vectors(
tile.kernel @vectors(%x: !tile.buffer<f16> {tile.from = #tile.memory<operand 0>},
    %y: !tile.buffer<f16> {tile.from = #tile.memory<result 0>})
    attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  // CHECK: llvm.load %{{.*}} invariant {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xi32>
  %rows = tile.gather %x vector 8 : !tile.buffer<f16> -> !tile.frag<4x64xf16, #copy> {
^bb0(%row: i32, %column: i32):
    tile.yield %column : i32
  }
  // CHECK-NOT: scf.if
  // CHECK: "@$0 st.global.v4.b32 [$1+0], {$2, $3, $4, $5};"
  tile.scatter %rows, %y vector 8 : !tile.frag<4x64xf16, #copy>, !tile.buffer<f16> {
^bb0(%row: i32, %column: i32):
    %inside = arith.cmpi slt, %row, %column : i32
    tile.yield %column, %inside : i32, i1
  }
}

// Of the four lanes that hold an element, one stores it.
// CHECK-LABEL: llvm.func @replicated(
tile.kernel @replicated(%x: !tile.buffer<i32> {tile.from = #tile.memory<scratch 0>})
    attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  // CHECK: llvm.load %{{[0-9]+}} {alignment = 4 : i64}
  %eight = tile.gather %x vector 1 coherent : !tile.buffer<i32> -> !tile.frag<1x8xi32, #replicated> {
^bb0(%row: i32, %column: i32):
    tile.yield %column : i32
  }
  // CHECK: %[[FIRST:.*]] = arith.cmpi eq
  // CHECK: st.global.b32 {{.*}} %[[FIRST]],
  tile.scatter %eight, %x vector 1 : !tile.frag<1x8xi32, #replicated>, !tile.buffer<i32> {
^bb0(%row: i32, %column: i32):
    tile.yield %column : i32
  }
}

// LLVM has no floats of 8 bits, so a code is an integer outside a scalar region too.
// CHECK-LABEL: llvm.func @fetched_code
// CHECK: %[[CODE:.*]] = llvm.load %{{.*}} -> i8
// CHECK: arith.extui %[[CODE]] : i8 to i32
tile.kernel @fetched_code(%x: !tile.buffer<f8E4M3FN> {tile.from = #tile.memory<operand 0>})
    attributes {target = "sm_80", warps = 1 : i32, grid = #sym.dim<1>} {
  %first = arith.constant 0 : i64
  %code = tile.fetch %x[%first] : !tile.buffer<f8E4M3FN> -> f8E4M3FN
  %wide = arith.extf %code : f8E4M3FN to f32
}
