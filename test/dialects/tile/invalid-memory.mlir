// Moves of tiles that are refused.
// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{needs a tile with no gaps between its panels}}
%tile = tile.alloc : !tile.smem<8x128xf16, swizzle 128, panel 2048>

// -----

!small = !tile.smem<16x16xf16, swizzle 32>
func.func @f(%tile: !small) {
  // expected-error @+1 {{cannot widen the swizzle, which needs a stricter alignment}}
  %wider = tile.reuse %tile at 0 : !small -> !tile.smem<8x32xf16, swizzle 64>
  return
}

// -----

!small = !tile.smem<16x16xf16, swizzle 32>
!square = !tile.smem<64x64xf16, swizzle 128>
func.func @f(%tile: !square) {
  // expected-error @+1 {{needs 8448 bytes of 8192}}
  %end = tile.reuse %tile at 7936 : !square -> !small
  return
}

// -----

!small = !tile.smem<16x16xf16, swizzle 32>
!square = !tile.smem<64x64xf16, swizzle 128>
func.func @f(%tile: !square) {
  // expected-error @+1 {{needs an offset that is a multiple of 256}}
  %odd = tile.reuse %tile at 128 : !square -> !small
  return
}

// -----

!small = !tile.smem<16x16xf16, swizzle 32>
!square = !tile.smem<64x64xf16, swizzle 128>
func.func @f(%tile: !square) {
  // expected-error @+1 {{attribute 'byteOffset' failed to satisfy constraint}}
  %before = tile.reuse %tile at -256 : !square -> !small
  return
}

// -----

!small = !tile.smem<16x16xf16, swizzle 32>
!square = !tile.smem<64x64xf16, swizzle 128>
func.func @f(%tile: !square, %i: i32) {
  // expected-error @+1 {{must be a smaller tile with the same panels}}
  %part = tile.subview %tile[%i, %i] : !square -> !small
  return
}

// -----

!square = !tile.smem<64x64xf16, swizzle 128>
func.func @f(%tile: !square, %i: i32) {
  %four = arith.constant 4 : i32
  // expected-error @+1 {{must lie within its tile, from a panel's edge and a multiple of 8 rows}}
  %part = tile.subview %tile[%four, %i] : !square -> !tile.smem<8x64xf16, swizzle 128, panel 8192>
  return
}

// -----

#lanes = #tile.layout<registers [], lanes [32:(0, 1)], warps []>
!row = !tile.frag<1x32xi32, #lanes>
!square = !tile.smem<64x64xf16, swizzle 128>
func.func @f(%tile: !square) {
  // expected-error @+1 {{does not convert 'f16' and 'i32'}}
  %row = tile.load %tile[0, 0] : !square -> !row
  return
}

// -----

#a = #tile.layout<registers [2:(0, 1), 2:(8, 0), 2:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps []>
!a = !tile.frag<16x16xf16, #a>
!square = !tile.smem<64x64xf16, swizzle 128>
func.func @f(%tile: !square) {
  // expected-error @+1 {{reaches outside its 64x64 tile}}
  %a = tile.load %tile[56, 0] : !square -> !a
  return
}

// -----

#a = #tile.layout<registers [2:(0, 1), 2:(8, 0), 2:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps []>
!a = !tile.frag<16x16xf16, #a>
!square = !tile.smem<64x64xf16, swizzle 128>
tile.kernel @k() attributes {target = "sm_90a", warps = 4 : i32, grid = #sym.dim<1>} {
  %tile = tile.alloc : !square
  // expected-error @+1 {{has a fragment over 1 warps, but 4 run it}}
  %a = tile.load %tile[0, 0] : !square -> !a
}

// -----

#c = #tile.layout<registers [2:(0, 1), 2:(8, 0)], lanes [4:(0, 2), 8:(1, 0)], warps []>
!c = !tile.frag<16x8xf32, #c>
func.func @f(%x: !tile.buffer<i32>) {
  // expected-error @+1 {{does not convert 'i32' and 'f32'}}
  %y = tile.gather %x vector 1 : !tile.buffer<i32> -> !c {
^bb0(%row: i32, %column: i32):
    tile.yield %column : i32
  }
  return
}

// -----

#lanes = #tile.layout<registers [], lanes [32:(0, 1)], warps []>
!row = !tile.frag<1x32xi32, #lanes>
func.func @f(%x: !tile.buffer<i32>) {
  // expected-error @+1 {{needs a vector of 1, 2, 4, 8 or 16 bytes that one thread holds}}
  %y = tile.gather %x vector 2 : !tile.buffer<i32> -> !row {
^bb0(%row: i32, %column: i32):
    tile.yield %column : i32
  }
  return
}

// -----

#lanes = #tile.layout<registers [], lanes [32:(0, 1)], warps []>
!row = !tile.frag<1x32xi32, #lanes>
func.func @f(%x: !tile.buffer<i32>) {
  // expected-error @+1 {{must yield an offset and, optionally, a condition}}
  %y = tile.gather %x vector 1 : !tile.buffer<i32> -> !row {
^bb0(%row: i32, %column: i32):
    tile.yield %row, %column : i32, i32
  }
  return
}

// -----

func.func @f(%x: !tile.buffer<i32>, %n: i32, %at: i64) {
  // expected-error @+1 {{does not convert 'i32' and 'f16'}}
  %view = tile.view %x + %at, extents [%n, %n], pitch %at, step %at : !tile.buffer<i32> -> !tile.view<f16, align 1>
  return
}

// -----

func.func @f(%x: !tile.buffer<i32>, %n: i32, %at: i64) {
  %two = arith.constant 2 : i64
  // expected-error @+1 {{needs a positive alignment, which is 1 unless the step is}}
  %view = tile.view %x + %at, extents [%n, %n], pitch %at, step %two : !tile.buffer<i32> -> !tile.view<i32, align 4>
  return
}

// -----

!square = !tile.smem<64x64xf16, swizzle 128>
!map = !tile.tensor_map<f16, rank 2, box 64, swizzle 128>
!async = !tile.ring<cp_async, 2 x [<64x64xf16, swizzle 128>]>
func.func @f(%map: !map, %tile: !square, %ring: !async, %i: i32) {
  // expected-error @+1 {{needs a tensor map for a TMA ring, and a view for a cp.async ring}}
  tile.copy %map[%i, %i], %tile via %ring : !map, !square, !async
  return
}

// -----

#source = #tile.strided<<operand 0> + 0, extents [64, m], strides [64]>
!square = !tile.smem<64x64xf16, swizzle 128>
!map = !tile.tensor_map<f16, rank 2, box 64, swizzle 128>
!tma = !tile.ring<tma, 2 x [<64x64xf16, swizzle 128>]>
tile.kernel @k(%map: !map {tile.from = #source})
    attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  %ring = tile.ring consumers 1 : !tma
  tile.roles {
    tile.role 1 x 1 warps single {
^bb0(%group: i32):
      %tile = tile.acquire %ring : !tma
      // expected-error @+1 {{can multicast only into a multicast ring}}
      tile.copy %map[%group, %group], %tile via %ring multicast : !map, !square, !tma
    }
  }
}

// -----

#source = #tile.strided<<operand 0> + 0, extents [64, m], strides [64]>
!square = !tile.smem<64x64xf16, swizzle 128>
!map = !tile.tensor_map<f16, rank 2, box 64, swizzle 128>
!tma = !tile.ring<tma, 2 x [<64x64xf16, swizzle 128>]>
tile.kernel @k(%map: !map {tile.from = #source})
    attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  %ring = tile.ring consumers 1 : !tma
  tile.roles {
    tile.role 1 x 1 warps {
^bb0(%group: i32):
      %tile = tile.acquire %ring : !tma
      // expected-error @+1 {{must ask TMA from a single-thread role}}
      tile.copy %map[%group, %group], %tile via %ring : !map, !square, !tma
    }
  }
}

// -----

#source = #tile.strided<<operand 0> + 0, extents [64, m], strides [64]>
!square = !tile.smem<64x64xf16, swizzle 128>
!map = !tile.tensor_map<f16, rank 2, box 64, swizzle 128>
!tma = !tile.ring<tma, 2 x [<64x64xf16, swizzle 128>]>
tile.kernel @k(%map: !map {tile.from = #source})
    attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  %ring = tile.ring consumers 1 : !tma
  tile.roles {
    tile.role 1 x 1 warps single {
^bb0(%group: i32):
      %tile = tile.acquire %ring : !tma
      // expected-error @+1 {{expected 2 coordinates, got 1}}
      tile.copy %map[%group], %tile via %ring : !map, !square, !tma
    }
  }
}

// -----

!square = !tile.smem<64x64xf16, swizzle 128>
!async = !tile.ring<cp_async, 2 x [<64x64xf16, swizzle 128>]>
func.func @f(%view: !tile.view<f16, align 16>, %tile: !square, %ring: !async, %i: i32) {
  // expected-error @+1 {{in pieces of at most 16 bytes}}
  tile.copy %view[%i, %i], %tile via %ring : !tile.view<f16, align 16>, !square, !async
  return
}

// -----

!small = !tile.smem<16x16xf16, swizzle 32>
!map = !tile.tensor_map<f16, rank 2, box 64, swizzle 128>
func.func @f(%map: !map, %tile: !small, %i: i32) {
  // expected-error @+1 {{needs a tensor map whose box is one panel of the tile}}
  tile.copy_out %tile, %map[%i, %i] : !small, !map
  return
}

// -----

func.func @f(%x: !tile.buffer<i32>, %at: i64) {
  // expected-error @+1 {{does not convert 'i32' and 'i64'}}
  %scalar = tile.fetch %x[%at] : !tile.buffer<i32> -> i64
  return
}

// -----

#lanes = #tile.layout<registers [], lanes [32:(0, 1)], warps []>
!row = !tile.frag<1x32xi16, #lanes>
func.func @f(%x: !row, %y: !tile.buffer<i16>) {
  // expected-error @+1 {{can combine only single floats of 16 bits, or single words}}
  tile.scatter %x, %y vector 1 combine addi : !row, !tile.buffer<i16> {
  ^bb0(%row: i32, %column: i32):
    tile.yield %column : i32
  }
  return
}

// -----

#lanes = #tile.layout<registers [], lanes [32:(0, 1)], warps []>
!row = !tile.frag<1x32xi32, #lanes>
func.func @f(%x: !row, %y: !tile.buffer<i32>) {
  // expected-error @+1 {{cannot combine 'i32' with addf}}
  tile.scatter %x, %y vector 1 combine addf : !row, !tile.buffer<i32> {
  ^bb0(%row: i32, %column: i32):
    tile.yield %column : i32
  }
  return
}

// -----

!map = !tile.tensor_map<f16, rank 3, box 16, swizzle 32>
!small = !tile.smem<16x16xf16, swizzle 32>
!ring = !tile.ring<tma, 2 x [<16x16xf16, swizzle 32>]>
func.func @f(%map: !map, %tile: !small, %ring: !ring, %i: i32) {
  // expected-error @+1 {{needs a TMA ring, one panel of rows, and an offset for each spatial axis}}
  tile.copy_windows %map[%i, %i, %i] offsets [%i, %i], %tile via %ring : !map, !small, !ring
  return
}

// -----

!small = !tile.smem<16x16xf16, swizzle 32>
!ring = !tile.ring<cp_async, 2 x [<16x16xf16, swizzle 32>]>
func.func @f(%x: !tile.buffer<f16>, %tile: !small, %ring: !ring) {
  // expected-error @+1 {{must take a row and a column, and yield an offset and a condition}}
  tile.copy_gather %x vector 8, %tile via %ring : !tile.buffer<f16>, !small, !ring {
  ^bb0(%row: i32, %column: i32):
    tile.yield %column : i32
  }
  return
}

// -----

!small = !tile.smem<16x16xf16, swizzle 32>
#own = #tile.layout<registers [], lanes [32:(1, 0)], warps []>
func.func @f(%tile: !small) {
  // expected-error @+1 {{must yield an i32 offset and, with 'peers', a rank}}
  %x = tile.gather_shared %tile vector 1 peers : !small -> !tile.frag<32x1xf16, #own> {
  ^bb0(%row: i32, %column: i32):
    tile.yield %row : i32
  }
  return
}

// -----

!small = !tile.smem<16x16xf16, swizzle 32>
!ring = !tile.ring<tma, 2 x [<16x16xf16, swizzle 32>]>
!view = !tile.view<f16, align 8>
!rows = !tile.frag<32x1xi32, #tile.layout<registers [], lanes [32:(1, 0)], warps []>>
tile.kernel @k() attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  %view, %rows, %k, %tile, %ring = builtin.unrealized_conversion_cast to !view, !rows, i32, !small, !ring
  // expected-error @+1 {{must be run by all threads of a role of one group}}
  tile.copy_rows %view[%rows, %k], %tile via %ring : !view, !rows, !small, !ring
}

// -----

!small = !tile.smem<16x16xf16, swizzle 32>
!ring = !tile.ring<cp_async, 2 x [<16x16xf16, swizzle 32>]>
!view = !tile.view<f16, align 4>
!rows = !tile.frag<32x1xi32, #tile.layout<registers [], lanes [32:(1, 0)], warps []>>
tile.kernel @k() attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  %view, %rows, %k, %tile, %ring = builtin.unrealized_conversion_cast to !view, !rows, i32, !small, !ring
  // expected-error @+1 {{in pieces of 16 bytes}}
  tile.copy_rows %view[%rows, %k], %tile via %ring : !view, !rows, !small, !ring
}

// -----

!small = !tile.smem<16x16xf16, swizzle 32>
!ring = !tile.ring<cp_async, 2 x [<16x16xf16, swizzle 32>]>
!view = !tile.view<f16, align 8>
!rows = !tile.frag<32x1xi32, #tile.layout<registers [], lanes [32:(1, 0)], warps []>>
tile.kernel @k() attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  %view, %rows, %k, %tile, %ring = builtin.unrealized_conversion_cast to !view, !rows, i32, !small, !ring
  // expected-error @+1 {{expected rows of i32, laid out as}}
  tile.copy_rows %view[%rows, %k], %tile via %ring : !view, !rows, !small, !ring
}
