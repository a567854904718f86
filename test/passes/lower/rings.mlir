// Rings, and the copies into and out of shared memory.
// RUN: warpsmith-opt %s --tile-allocate-shared --tile-to-nvvm --cse \
// RUN:   | FileCheck %s --implicit-check-not=tile.

#source = #tile.strided<<operand 0> + 0, extents [64, m], strides [64]>
#rows = #tile.layout<registers [8:(0, 1)], lanes [8:(0, 8), 4:(1, 0)], warps []>
!square = !tile.smem<64x64xf16, swizzle 128>
!map = !tile.tensor_map<f16, rank 2, box 64, swizzle 128>
!tma = !tile.ring<tma, 2 x [<64x64xf16, swizzle 128>]>
!async = !tile.ring<cp_async, 2 x [<64x64xf16, swizzle 128>]>

// CHECK-LABEL: llvm.func @tma(
tile.kernel @tma(%map: !map {tile.from = #source})
    attributes {target = "sm_90a", warps = 5 : i32, grid = #sym.dim<1>, cluster = 2 : i32} {
  // A full barrier counts the producer; an empty one, the consumer warps of both blocks.
  // CHECK: nvvm.prefetch tensormap, %arg0
  // CHECK: nvvm.mbarrier.init %{{.*}}, %c1_i32
  // CHECK: nvvm.mbarrier.init %{{.*}}, %c8_i32
  // CHECK: nvvm.fence.mbarrier.init
  // CHECK: nvvm.cluster.wait
  %ring = tile.ring consumers 4 multicast : !tma
  tile.roles {
    tile.role 1 x 4 warps {
    ^bb0(%group: i32):
      // CHECK: scf.while
      // CHECK-NEXT: nvvm.mbarrier.try_wait
      // CHECK: %[[PEER:.*]] = nvvm.mapa
      // CHECK-NEXT: nvvm.mbarrier.arrive %[[PEER]]
      %tile = tile.wait %ring : !tma
      tile.release %ring : !tma
      // CHECK: nvvm.pmevent
      tile.schedule_barrier
    }
    tile.role 1 x 1 warps single {
    ^bb0(%group: i32):
      // CHECK: nvvm.mbarrier.try_wait
      // CHECK: nvvm.mbarrier.arrive.expect_tx %{{.*}}, %c8192_i32
      // CHECK: nvvm.cp.async.bulk.tensor.shared.cluster.global {{.*}} multicast_mask = %c3_i16
      %tile = tile.acquire %ring : !tma
      tile.copy %map[%group, %group], %tile via %ring multicast : !map, !square, !tma
      tile.commit %ring : !tma
      // No block leaves while its peer can still signal it.
      // CHECK: nvvm.mbarrier.try_wait
      // CHECK: nvvm.bar.warp.sync
    }
  }
}

// Loads by threads must be over before TMA may overwrite their stage.
// CHECK-LABEL: llvm.func @read_by_threads(
tile.kernel @read_by_threads() attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  %ring = tile.ring consumers 1 : !tma
  tile.roles {
    tile.role 1 x 1 warps {
    ^bb0(%group: i32):
      // CHECK: llvm.load {{.*}} vector<4xi32>
      // CHECK-NOT: nvvm.mbarrier.arrive
      // CHECK: nvvm.fence.proxy
      // CHECK: nvvm.bar.warp.sync
      // CHECK: nvvm.mbarrier.arrive
      %tile = tile.wait %ring : !tma
      %rows = tile.load %tile[0, 0] : !square -> !tile.frag<4x64xf16, #rows>
      tile.store %rows, %tile : !tile.frag<4x64xf16, #rows>, !square
      tile.release %ring : !tma
    }
  }
}

// One transfer a panel.
// CHECK-LABEL: llvm.func @tma_store(
tile.kernel @tma_store(%map: !map {tile.from = #source})
    attributes {target = "sm_90a", warps = 4 : i32, grid = #sym.dim<1>} {
  // CHECK: nvvm.fence.proxy
  // CHECK-NEXT: nvvm.barrier0
  // CHECK-COUNT-2: nvvm.cp.async.bulk.tensor.global.shared.cta %arg0
  // CHECK-NEXT: nvvm.cp.async.bulk.commit.group
  // CHECK: nvvm.cp.async.bulk.wait_group 1 {read}
  // CHECK: nvvm.barrier0
  %i = tile.cluster_index
  %tile = tile.alloc : !tile.smem<64x128xf16, swizzle 128>
  tile.copy_out %tile, %map[%i, %i] : !tile.smem<64x128xf16, swizzle 128>, !map
  tile.drain leaving 1
}

// 128 threads move 8192 bytes in four copies each.
// CHECK-LABEL: llvm.func @cp_async(
tile.kernel @cp_async(%x: !tile.buffer<f16> {tile.from = #tile.memory<operand 0>},
    %at: i64 {tile.from = #sym.dim<n>})
    attributes {target = "sm_80", warps = 4 : i32, grid = #sym.dim<1>} {
  %ring = tile.ring : !async
  %one = arith.constant 1 : i64
  %n = tile.cluster_index
  %view = tile.view %x + %at, extents [%n, %n], pitch %at, step %one
      : !tile.buffer<f16> -> !tile.view<f16, align 8>
  // CHECK-COUNT-4: nvvm.cp.async.shared.global {{.*}}, 16, cache = cg
  // CHECK-NEXT: nvvm.cp.async.commit.group
  %free = tile.acquire %ring : !async
  tile.copy %view[%n, %n], %free via %ring : !tile.view<f16, align 8>, !square, !async
  tile.commit %ring : !async
  // CHECK: nvvm.cp.async.wait.group 0
  // CHECK-NEXT: nvvm.barrier0
  %full = tile.wait %ring : !async
}

// cp.async cannot move two bytes, so they pass through registers.
// CHECK-LABEL: llvm.func @odd_pitch(
tile.kernel @odd_pitch(%x: !tile.buffer<f16> {tile.from = #tile.memory<operand 0>},
    %at: i64 {tile.from = #sym.dim<n>})
    attributes {target = "sm_80", warps = 32 : i32, grid = #sym.dim<1>} {
  %ring = tile.ring : !async
  %one = arith.constant 1 : i64
  %n = tile.cluster_index
  %view = tile.view %x + %at, extents [%n, %n], pitch %at, step %one
      : !tile.buffer<f16> -> !tile.view<f16, align 1>
  // CHECK-COUNT-4: ld.global.nc.b16
  // CHECK-COUNT-4: llvm.store {{.*}} : i16, !llvm.ptr<3>
  %free = tile.acquire %ring : !async
  tile.copy %view[%n, %n], %free via %ring : !tile.view<f16, align 1>, !square, !async
  tile.commit %ring : !async
}
