// Arithmetic on fragments that is refused.
// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics

#a = #tile.layout<registers [2:(0, 1), 2:(8, 0), 2:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps []>
#b = #tile.layout<registers [2:(0, 1), 2:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps []>
!a = !tile.frag<16x16xf16, #a>
!b = !tile.frag<8x16xf16, #b>
func.func @f(%a: !a, %b: !b) {
  // expected-error @+1 {{multiplies two FP8, f16, bf16 or f32 operands into f32}}
  %c = tile.mma %a, %b : !a, !b -> !a
  return
}

// -----

#c = #tile.layout<registers [2:(0, 1), 2:(8, 0), 5:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps [4:(16, 0)]>
!a = !tile.smem<64x32xi8, swizzle 32>
!b = !tile.smem<40x32xi8, swizzle 32>
func.func @f(%a: !a, %b: !b) {
  // expected-error @+1 {{or i8 into i32}}
  %c = tile.mma %a, %b : !a, !b -> !tile.pending<64x40xf32, #c>
  return
}
tile.kernel @g() attributes {target = "sm_90a", warps = 4 : i32, grid = #sym.dim<1>} {
  %a = tile.alloc : !a
  %b = tile.alloc : !b
  // expected-error @+1 {{needs integer sums that are at most 32 wide, or a multiple of 16}}
  %c = tile.mma %a, %b : !a, !b -> !tile.pending<64x40xi32, #c>
}
func.func @h(%a: !tile.smem<64x16xf16, swizzle 32>, %b: !tile.smem<40x16xf16, swizzle 32>) {
  // expected-error @+1 {{may mark only integers as unsigned}}
  %c = tile.mma %a, unsigned %b
      : !tile.smem<64x16xf16, swizzle 32>, !tile.smem<40x16xf16, swizzle 32> -> !tile.pending<64x40xf32, #c>
  return
}

// -----

#a = #tile.layout<registers [2:(0, 1), 2:(8, 0), 2:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps []>
#c = #tile.layout<registers [2:(0, 1), 2:(8, 0)], lanes [4:(0, 2), 8:(1, 0)], warps []>
!a = !tile.frag<16x16xf16, #a>
!c = !tile.frag<16x8xf32, #c>
func.func @f(%a: !a) {
  // expected-error @+1 {{cannot multiply 16x16 by the transpose of 16x16 into}}
  %c = tile.mma %a, %a : !a, !a -> !c
  return
}

// -----

#acc = #tile.layout<registers [2:(0, 1), 2:(8, 0), 8:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps [4:(16, 0)]>
!square = !tile.smem<64x64xf16, swizzle 128>
func.func @f(%tile: !square) {
  // expected-error @+1 {{must give its accumulator's type, pending exactly if it is a wgmma}}
  %c = tile.mma %tile, %tile : !square, !square -> !tile.frag<64x64xf32, #acc>
  return
}

// -----

#a = #tile.layout<registers [2:(0, 1), 2:(8, 0), 2:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps []>
!small = !tile.smem<16x16xf16, swizzle 32>
tile.kernel @k() attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  %tile = tile.alloc : !small
  // expected-error @+1 {{needs a warpgroup's accumulator, at most 256 wide}}
  %c = tile.mma %tile, %tile : !small, !small -> !tile.pending<16x16xf32, #a>
}

// -----

#acc = #tile.layout<registers [2:(0, 1), 2:(8, 0), 8:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps [4:(16, 0)]>
!pending = !tile.pending<64x64xf32, #acc>
!plain = !tile.smem<64x64xf16, swizzle 16>
tile.kernel @k() attributes {target = "sm_90a", warps = 4 : i32, grid = #sym.dim<1>} {
  %tile = tile.alloc : !plain
  // expected-error @+1 {{reads swizzled tiles, and transposes only 16-bit ones}}
  %c = tile.mma %tile, %tile : !plain, !plain -> !pending
}

// -----

#a = #tile.layout<registers [2:(0, 1), 2:(8, 0), 2:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps []>
#shuffled = #tile.layout<registers [2:(0, 8), 2:(0, 1), 2:(8, 0)], lanes [4:(0, 2), 8:(1, 0)], warps []>
!a = !tile.frag<16x16xf16, #a>
!small = !tile.smem<16x16xf16, swizzle 32>
tile.kernel @k() attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  %tile = tile.alloc : !small
  %a = tile.load %tile[0, 0] : !small -> !a
  // expected-error @+1 {{needs two fragments and an accumulator made of 16x8 atoms}}
  %c = tile.mma %a, %a : !a, !a -> !tile.frag<16x16xf32, #shuffled>
}

// -----

#a = #tile.layout<registers [2:(0, 1), 2:(8, 0), 2:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps []>
!a = !tile.frag<16x16xf16, #a>
!small = !tile.smem<16x16xf16, swizzle 32>
tile.kernel @k() attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  %tile = tile.alloc : !small
  %a = tile.load %tile[0, 0] : !small -> !a
  // expected-error @+1 {{expected an operand laid out as #tile.layout<registers [2:(0, 1), 2:(0, 8), 2:(8, 0)]}}
  %c = tile.mma %a, %a : !a, !a -> !tile.frag<16x16xf32, #a>
}

// -----

func.func @f(%i: i32) {
  // expected-error @+1 {{takes pending results, got 'i32'}}
  %c = tile.await leaving 0 (%i : i32)
  return
}

// -----

func.func @f(%i: i32) {
  // expected-error @+1 {{takes a tile, got 'i32'}}
  %t = tile.transpose %i : i32
  return
}

// -----

#acc = #tile.layout<registers [2:(0, 1), 2:(8, 0), 8:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps [4:(16, 0)]>
!pending = !tile.pending<64x64xf32, #acc>
func.func @f(%p: !pending) {
  // expected-error @+1 {{operand #0 must be a tile in the registers}}
  %t = "tile.scan"(%p) : (!pending) -> !pending
  return
}

// -----

#c = #tile.layout<registers [2:(0, 1), 2:(8, 0)], lanes [4:(0, 2), 8:(1, 0)], warps []>
!c = !tile.frag<16x8xf32, #c>
// expected-error @+1 {{must yield one 'f32'}}
%y = tile.map() : () -> !c {
^bb0(%row: i32, %column: i32):
  tile.yield %row : i32
}

// -----

#lanes = #tile.layout<registers [], lanes [32:(0, 1)], warps []>
#column = #tile.layout<registers [], lanes [32:(1, 0)], warps []>
!row = !tile.frag<1x32xi32, #lanes>
func.func @f(%x: !tile.frag<32x1xi32, #column>) {
  // expected-error @+1 {{input 0 is held by other threads}}
  %y = tile.map(%x) : (!tile.frag<32x1xi32, #column>) -> !row {
^bb0(%row: i32, %column: i32, %e: i32):
    tile.yield %e : i32
  }
  return
}

// -----

#lanes = #tile.layout<registers [], lanes [32:(0, 1)], warps []>
!row = !tile.frag<1x32xi32, #lanes>
func.func @f(%x: !row) {
  // expected-error @+1 {{expects its region to take ('i32', 'i32', 'i32')}}
  %y = tile.map(%x) : (!row) -> !row {
^bb0(%row: i32, %column: i32):
    tile.yield %row : i32
  }
  return
}

// -----

#lanes = #tile.layout<registers [], lanes [32:(0, 1)], warps []>
!row = !tile.frag<1x32xi32, #lanes>
%y = tile.map() : () -> !row {
^bb0(%row: i32, %column: i32):
  // expected-error @+1 {{is not straight-line scalar code}}
  %rank = tile.rank
  tile.yield %rank : i32
}

// -----

#lanes = #tile.layout<registers [], lanes [32:(0, 1)], warps []>
!row = !tile.frag<1x32xi32, #lanes>
func.func @f(%x: !row) {
  // expected-error @+1 {{cannot combine 'i32' with addf}}
  %sum = tile.reduce addf %x : !row
  return
}

// -----

#lanes = #tile.layout<registers [], lanes [32:(0, 1)], warps []>
!row = !tile.frag<1x32xi32, #lanes>
func.func @f(%x: !row) {
  // expected-error @+1 {{cannot combine 'i32' with assign}}
  %any = tile.reduce assign %x : !row
  return
}

// -----

#shuffled = #tile.layout<registers [], lanes [4:(0, 8), 8:(0, 1)], warps []>
!row = !tile.frag<1x32xf32, #shuffled>
func.func @f(%x: !row) {
  // expected-error @+1 {{needs neighbouring runs in successive lanes, then in successive warps}}
  %sums = tile.scan %x : !row
  return
}

// -----

#interleaved = #tile.layout<registers [], lanes [32:(0, 2)], warps [2:(0, 1)]>
!row = !tile.frag<1x64xf32, #interleaved>
func.func @f(%x: !row) {
  // expected-error @+1 {{needs neighbouring runs in successive lanes, then in successive warps}}
  %sums = tile.scan %x : !row
  return
}

// -----

#lanes = #tile.layout<registers [], lanes [32:(0, 1)], warps []>
!row = !tile.frag<1x32xi32, #lanes>
tile.kernel @k() attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  tile.roles {
    tile.role 1 x 1 warps {
    ^bb0(%group: i32):
      %x = tile.map() : () -> !row {
      ^bb0(%row: i32, %column: i32):
        tile.yield %column : i32
      }
      // expected-error @+1 {{needs all warps of the block to reduce across a cluster}}
      %sum = tile.reduce addi %x cluster : !row
    }
  }
}

// -----

#c = #tile.layout<registers [2:(0, 1), 2:(8, 0)], lanes [4:(0, 2), 8:(1, 0)], warps []>
!c = !tile.frag<16x8xf32, #c>
func.func @f(%x: !c) {
  // expected-error @+1 {{needs elements of i1, got 'f32'}}
  %some = tile.any %x : !c
  return
}

// -----

#a = #tile.layout<registers [2:(0, 1), 2:(8, 0), 2:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps []>
#b = #tile.layout<registers [2:(0, 1), 2:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps []>
!a = !tile.frag<16x16xf16, #a>
!b = !tile.frag<8x16xf16, #b>
func.func @f(%a: !a) {
  // expected-error @+1 {{asks for elements that its threads do not hold}}
  %b = tile.slice %a[4, 0] : !a -> !b
  return
}

// -----

#lanes = #tile.layout<registers [], lanes [32:(0, 1)], warps []>
func.func @f(%x: !tile.frag<1x32xf16, #lanes>) {
  // expected-error @+1 {{needs elements of 16 bits or more that fill 32-bit registers}}
  %pinned = tile.pin %x : !tile.frag<1x32xf16, #lanes>
  return
}
