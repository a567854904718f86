// Products, maps, reductions and scans.
// RUN: warpsmith-opt %s --tile-allocate-shared --tile-to-nvvm --cse \
// RUN:   | FileCheck %s --implicit-check-not=tile.

#lanes = #tile.layout<registers [], lanes [32:(0, 1)], warps []>
#wide = #tile.layout<registers [], lanes [32:(0, 1)], warps [4:(0, 32)]>
#a = #tile.layout<registers [2:(0, 1), 2:(8, 0), 2:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps []>
#b = #tile.layout<registers [2:(0, 1), 2:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps []>
#c = #tile.layout<registers [2:(0, 1), 2:(8, 0)], lanes [4:(0, 2), 8:(1, 0)], warps []>
#acc = #tile.layout<registers [2:(0, 1), 2:(8, 0), 8:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps [4:(16, 0)]>
!row = !tile.frag<1x32xi32, #lanes>
!a = !tile.frag<16x16xf16, #a>
!b = !tile.frag<8x16xf16, #b>
!c = !tile.frag<16x8xf32, #c>
!pending = !tile.pending<64x64xf32, #acc>
!small = !tile.smem<16x16xf16, swizzle 32>
!square = !tile.smem<64x64xf16, swizzle 128>
!bytes = !tile.smem<64x32xi8, swizzle 32>
#pairs = #tile.layout<registers [2:(0, 1), 2:(1, 0)], lanes [4:(0, 2), 8:(2, 0)], warps []>
#total = #tile.layout<registers [], lanes [32:(0, 0)], warps [4:(0, 0)]>

// CHECK-LABEL: llvm.func @mma_sync(
tile.kernel @mma_sync() attributes {target = "sm_80", warps = 1 : i32, grid = #sym.dim<1>} {
  // CHECK: nvvm.mma.sync {{.*}} shape = #nvvm.shape<m = 16, n = 8, k = 16>
  // CHECK-NOT: nvvm.mma.sync
  %tile = tile.alloc : !small
  %a = tile.load %tile[0, 0] : !small -> !a
  %b = tile.slice %a[8, 0] : !a -> !b
  %c = tile.mma %a, %b : !a, !b -> !c
  %out = tile.alloc : !tile.smem<16x8xf32, swizzle 32>
  tile.store %c, %out : !c, !tile.smem<16x8xf32, swizzle 32>
}

// Integers say their signedness, and have no operands that negate or transpose them.
// CHECK-LABEL: llvm.func @wgmma_of_integers(
tile.kernel @wgmma_of_integers() attributes {target = "sm_90a", warps = 4 : i32, grid = #sym.dim<1>} {
  // CHECK: wgmma.mma_async.sync.aligned.m64n64k32.s32.u8.s8 {{.*}}, p; }
  // CHECK-COUNT-32: llvm.inline_asm has_side_effects "", "=r,0"
  %tile = tile.alloc : !bytes
  %p = tile.mma unsigned %tile, %tile : !bytes, !bytes -> !tile.pending<64x64xi32, #acc>
  %sums = tile.await leaving 0 (%p : !tile.pending<64x64xi32, #acc>)
}

// The first instruction ignores the accumulator, and the last operand says that B is transposed.
// CHECK-LABEL: llvm.func @wgmma(
tile.kernel @wgmma() attributes {target = "sm_90a", warps = 4 : i32, grid = #sym.dim<1>} {
  // CHECK: nvvm.wgmma.fence.aligned
  // CHECK: setp.ne.b32 p, 0, 0; wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {{.*}} 1, 1, 0, 1;
  // CHECK-COUNT-3: setp.ne.b32 p, 1, 0; wgmma.mma_async
  // CHECK: nvvm.wgmma.commit.group.sync.aligned
  %tile = tile.alloc : !square
  %turned = tile.transpose %tile : !square
  %p = tile.mma %tile, %turned : !square, !tile.smem<64x64xf16, swizzle 128, transposed> -> !pending
  // Empty assembly pins each result behind the wait.
  // CHECK: nvvm.wgmma.wait.group.sync.aligned 0
  // CHECK-COUNT-32: llvm.inline_asm has_side_effects "", "=f,0"
  %c = tile.await leaving 0 (%p : !pending)
}

// What depends on the row alone is computed once a row.
// CHECK-LABEL: llvm.func @map(
tile.kernel @map(%y: !tile.buffer<i32> {tile.from = #tile.memory<result 0>})
    attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  // CHECK: %[[FIRST:.*]] = math.absi
  // CHECK: arith.xori %[[FIRST]]
  // CHECK: arith.xori %[[FIRST]]
  // CHECK: %[[SECOND:.*]] = math.absi
  // CHECK-COUNT-2: arith.xori %[[SECOND]]
  %x = tile.map() : () -> !tile.frag<16x8xi32, #pairs> {
^bb0(%row: i32, %column: i32):
    %size = math.absi %row : i32
    %mixed = arith.xori %size, %column : i32
    tile.yield %mixed : i32
  }
  tile.scatter %x, %y vector 1 : !tile.frag<16x8xi32, #pairs>, !tile.buffer<i32> {
^bb0(%row: i32, %column: i32):
    tile.yield %row : i32
  }
}

// CHECK-LABEL: llvm.func @reduce_across_warps(
tile.kernel @reduce_across_warps(%y: !tile.buffer<i32> {tile.from = #tile.memory<result 0>})
    attributes {target = "sm_90a", warps = 4 : i32, grid = #sym.dim<1>} {
  %x = tile.map() : () -> !tile.frag<1x128xi32, #wide> {
^bb0(%row: i32, %column: i32):
    tile.yield %column : i32
  }
  // CHECK-COUNT-5: nvvm.shfl.sync bfly
  // CHECK: llvm.store {{.*}} !llvm.ptr<3>
  // CHECK: nvvm.barrier0
  // CHECK-COUNT-4: llvm.load {{.*}} !llvm.ptr<3>
  // CHECK-COUNT-3: arith.maxsi
  %most = tile.reduce maxs %x : !tile.frag<1x128xi32, #wide>
  tile.scatter %most, %y vector 1 : !tile.frag<1x1xi32, #total>, !tile.buffer<i32> {
^bb0(%row: i32, %column: i32):
    tile.yield %row : i32
  }
}

// CHECK-LABEL: llvm.func @scan(
tile.kernel @scan(%y: !tile.buffer<i32> {tile.from = #tile.memory<result 0>})
    attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  %x = tile.map() : () -> !row {
^bb0(%row: i32, %column: i32):
    tile.yield %column : i32
  }
  // CHECK-COUNT-5: nvvm.shfl.sync up
  %sums = tile.scan %x : !row
  tile.scatter %sums, %y vector 1 : !row, !tile.buffer<i32> {
^bb0(%row: i32, %column: i32):
    tile.yield %row : i32
  }
}

// A thread's own elements first, then one vote.
// CHECK-LABEL: llvm.func @any(
tile.kernel @any(%y: !tile.buffer<i32> {tile.from = #tile.memory<result 0>})
    attributes {target = "sm_80", warps = 1 : i32, grid = #sym.dim<1>} {
  %x = tile.map() : () -> !tile.frag<16x8xi1, #pairs> {
^bb0(%row: i32, %column: i32):
    %onDiagonal = arith.cmpi eq, %row, %column : i32
    tile.yield %onDiagonal : i1
  }
  // CHECK-COUNT-3: arith.ori {{.*}} : i1
  // CHECK: nvvm.vote.sync any
  // CHECK-NOT: nvvm.vote.sync
  %some = tile.any %x : !tile.frag<16x8xi1, #pairs>
  scf.if %some {
    tile.sync group
  }
}
