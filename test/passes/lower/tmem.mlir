// Tensor memory. The descriptors' constants are those that Triton 3.6 gives the same product.
// RUN: warpsmith-opt %s | warpsmith-opt --tile-allocate-shared --tile-to-nvvm --cse \
// RUN:   | FileCheck %s --implicit-check-not=tile.

#quarters = #tile.layout<registers [2:(0, 1), 2:(8, 0), 4:(0, 8), 2:(16, 0)], lanes [4:(0, 2), 8:(1, 0)], warps [4:(32, 0)]>
!a = !tile.smem<128x32xbf16, swizzle 64>
!b = !tile.smem<32x32xbf16, swizzle 64, transposed>
!factors = !tile.ring<tma, 1 x [<128x32xbf16, swizzle 64>, <32x32xbf16, swizzle 64, transposed>]>
!ring = !tile.tmem_ring<3 x <128 x 32>>
!sums = !tile.tmem<128 x 32>

// CHECK-LABEL: llvm.func @product(
tile.kernel @product() attributes {target = "sm_100a", warps = 6 : i32, grid = #sym.dim<1>} {
  %factors = tile.ring consumers 1 : !factors
  // Three stages of 32 columns are rounded up to a power of two.
  // CHECK: nvvm.tcgen05.alloc %{{.*}}, %c128_i32
  // CHECK-NEXT: nvvm.tcgen05.relinquish_alloc_permit
  // CHECK: nvvm.tcgen05.fence <before>
  // CHECK-NEXT: nvvm.barrier0
  // CHECK-NEXT: nvvm.tcgen05.fence <after>
  // CHECK: nvvm.mbarrier.init %{{.*}}, %c4_i32
  %ring = tile.tmem_ring : !ring
  tile.roles {
    tile.role 1 x 4 warps {
    ^bb0(%group: i32):
      // CHECK: nvvm.mbarrier.try_wait
      // CHECK: nvvm.tcgen05.fence <after>
      %sums = tile.wait %ring : !ring
      // CHECK-COUNT-2: nvvm.tcgen05.ld {{.*}}shape_16x256b{{.*}} : vector<16xi32>
      // CHECK: nvvm.tcgen05.wait <load>
      %slab = tile.tmem_load %sums[0] : !sums -> !tile.frag<128x32xf32, #quarters>
      // CHECK: nvvm.tcgen05.fence <before>
      // CHECK: nvvm.bar.warp.sync
      // CHECK: nvvm.mbarrier.arrive
      tile.release %ring : !ring
    }
    tile.role 1 x 1 warps single {
    ^bb0(%group: i32):
      // CHECK: nvvm.mbarrier.arrive.expect_tx
      %a, %b = tile.acquire %factors : !factors
      tile.commit %factors : !factors
      // The block stays until the tensor cores have given the stage back.
      // CHECK: nvvm.mbarrier.try_wait
    }
    tile.role 1 x 1 warps single {
    ^bb0(%group: i32):
      // CHECK-COUNT-2: nvvm.tcgen05.fence <after>
      %sums = tile.acquire %ring : !ring
      %a, %b = tile.wait %factors : !factors
      // 0x8090490, and 0x8000402000000000.
      // CHECK: %[[SHAPE:.*]] = arith.constant 134808720 : i32
      // CHECK: arith.constant -9223301530671644672 : i64
      // CHECK: nvvm.tcgen05.mma {{.*}}, %[[SHAPE]], %false
      // CHECK: nvvm.tcgen05.mma {{.*}}, %[[SHAPE]], %true
      %false = arith.constant false
      tile.tmem_mma %a, %b into %sums adding %false : !a, !b, !sums
      // CHECK-COUNT-2: nvvm.tcgen05.commit
      tile.release %factors : !factors
      tile.commit %ring : !ring
    }
  }
  // CHECK: nvvm.barrier0
  // CHECK: nvvm.tcgen05.dealloc
}
