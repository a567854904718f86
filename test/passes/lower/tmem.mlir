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
      // CHECK: arith.constant -9223301530671644672 : i64
      // CHECK: %[[SHAPE:.*]] = arith.constant 134808720 : i32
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

#rows = #tile.layout<registers [8:(0, 1), 4:(32, 0)], lanes [32:(1, 0)], warps [4:(0, 0)]>
!codes = !tile.smem<128x128xi8, swizzle 128>
!bytes = !tile.smem<128x16xf8E8M0FNU, swizzle 16>
!held = !tile.frag<128x8xf8E8M0FNU, #rows>
!scales = !tile.tmem<128 x 8 x f8E8M0FNU>
!operands = !tile.tmem_ring<1 x <128 x 8 x f8E8M0FNU>>
!squares = !tile.tmem_ring<1 x <128 x 128>>

// CHECK-LABEL: llvm.func @scaled(
tile.kernel @scaled() attributes {target = "sm_100a", warps = 12 : i32, grid = #sym.dim<1>} {
  // One allocation holds both rings of both groups.
  // CHECK: nvvm.tcgen05.alloc %{{.*}}, %c512_i32
  // CHECK-NOT: nvvm.tcgen05.alloc
  %ring = tile.tmem_ring : !squares
  %operands = tile.tmem_ring : !operands
  %codes = tile.alloc : !codes
  %bytes = tile.alloc : !bytes
  tile.roles {
    // CHECK: nvvm.setmaxregister increase 232
    tile.role 2 x 4 warps registers 232 {
    ^bb0(%group: i32):
      %held = tile.load %bytes[0, 0] : !bytes -> !held
      // CHECK: nvvm.tcgen05.fence <after>
      %scales = tile.acquire %operands : !operands
      // CHECK: nvvm.tcgen05.st {{.*}}shape_32x32b{{.*}} : vector<8xi32>
      // CHECK-NEXT: nvvm.tcgen05.wait <store>
      tile.tmem_store %held, %scales[0] : !held, !scales
      // CHECK: nvvm.tcgen05.fence <before>
      // CHECK: nvvm.mbarrier.arrive
      tile.commit %operands : !operands
    }
    // The last two roles share a warpgroup, and so one instruction.
    // CHECK: nvvm.setmaxregister decrease 40
    // CHECK-NOT: nvvm.setmaxregister
    tile.role 1 x 2 warps registers 40 single {
    ^bb0(%group: i32):
    }
    tile.role 2 x 1 warps registers 40 single {
    ^bb0(%group: i32):
      %sums = tile.acquire %ring : !squares
      %scales = tile.wait %operands : !operands
      %false = arith.constant false
      // 0x8a00480, and 0x48a004a0 for the upper half of each word of scales.
      // CHECK: %[[LOW:.*]] = arith.constant 144704640 : i32
      // CHECK: nvvm.tcgen05.mma.block_scale {{.*}}, %[[LOW]], %false{{.*}}block32{{.*}}<mxf4>
      // CHECK: %[[HIGH:.*]] = arith.constant 1218446496 : i32
      // CHECK: nvvm.tcgen05.mma.block_scale {{.*}}, %[[HIGH]], %true
      // CHECK: nvvm.tcgen05.mma.block_scale {{.*}}, %[[LOW]], %true
      tile.tmem_mma %codes, %codes times %scales, %scales into %sums adding %false
          : !codes, !codes, !tile.tmem<128 x 128>, !scales, !scales
      tile.release %operands : !operands
    }
  }
  // CHECK: nvvm.tcgen05.dealloc %{{.*}}, %c512_i32
}
