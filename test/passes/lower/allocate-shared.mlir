// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics --tile-allocate-shared | FileCheck %s

#wide = #tile.layout<registers [2:(1, 0)], lanes [32:(0, 1)], warps [4:(0, 32)]>
#tall = #tile.layout<registers [], lanes [32:(0, 1)], warps [4:(1, 0)]>

// The strictest alignment goes first, and each group of a role has space of its own.
// CHECK-LABEL: @every_user
// CHECK-SAME: shared_bytes = 19128 :
tile.kernel @every_user(%counters: !tile.buffer<i32> {tile.from = #tile.memory<counters 0>})
    attributes {target = "sm_90a", warps = 8 : i32, grid = #sym.dim<1>} {
  // CHECK: tile.alloc {offset = 18432 : i32}
  %small = tile.alloc : !tile.smem<16x16xf16, swizzle 32>
  // CHECK: tile.ring consumers 8 {barriers = 19072 : i32, offset = 0 : i32}
  %ring = tile.ring consumers 8 : !tile.ring<tma, 3 x [<32x64xf16, swizzle 128>]>
  tile.roles {
    tile.role 2 x 4 warps {
    ^bb0(%group: i32):
      // CHECK: tile.alloc {offset = 12288 : i32}
      %own = tile.alloc : !tile.smem<24x64xf16, swizzle 128>
      // CHECK: tile.ticket {{.*}} {offset = 19120 : i32}
      %last = tile.ticket %counters[%group] of %group : !tile.buffer<i32>
      // Only a row that spans warps needs scratch space.
      // CHECK: tile.reduce addf %{{.*}} {offset = 18944 : i32}
      // CHECK: tile.reduce addf %{{[0-9]+}} :
      %x = tile.load %own[0, 0] : !tile.smem<24x64xf16, swizzle 128> -> !tile.frag<4x32xf16, #tall>
      %zeros = tile.map() : () -> !tile.frag<2x128xf32, #wide> {
      ^bb0(%row: i32, %column: i32):
        %zero = arith.constant 0.0 : f32
        tile.yield %zero : f32
      }
      %across = tile.reduce addf %zeros : !tile.frag<2x128xf32, #wide>
      %within = tile.reduce addf %x : !tile.frag<4x32xf16, #tall>
    }
  }
}

// -----

// A ring that ends between two alignments goes after a tile that would need padding behind it.
// CHECK-LABEL: @no_padding
// CHECK-SAME: shared_bytes = 2560 :
tile.kernel @no_padding() attributes {target = "sm_86", warps = 4 : i32, grid = #sym.dim<1>} {
  %ring = tile.ring : !tile.ring<cp_async, 3 x [<8x32xf16, swizzle 64>]>
  %tile = tile.alloc : !tile.smem<8x64xf16, swizzle 128>
}

// -----

// expected-error @+1 {{needs 131072 bytes of shared memory, and sm_86 has 101376}}
tile.kernel @too_much() attributes {target = "sm_86", warps = 4 : i32, grid = #sym.dim<1>} {
  %ring = tile.ring : !tile.ring<cp_async, 4 x [<256x64xf16, swizzle 128>]>
}
