// Uses of codes and scales that are refused.
// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics

#codes = #tile.layout<registers [4:(0, 1)], lanes [4:(0, 4), 8:(1, 0)], warps []>
#b = #tile.layout<registers [2:(0, 1), 2:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps []>
!codes = !tile.frag<8x16xi8, #codes>
!b = !tile.frag<8x16xf16, #b>
func.func @f(%codes: !codes) {
  // expected-error @+1 {{knows no codes of 'i2'}}
  %b = tile.dequantize %codes[0] of i2 block 0 : (!codes) -> !b
  return
}
func.func @g(%b: !b) {
  // expected-error @+1 {{turns an MMA operand of bytes into one of f16, bf16 or f32}}
  %c = tile.dequantize %b[0] of i8 block 0 : (!b) -> !b
  return
}
func.func @h(%codes: !codes) {
  // expected-error @+1 {{needs scales and zeros of E4M3, E8M0 or the result's type}}
  %b = tile.dequantize %codes[0] of i4 times %codes block 16 : (!codes, !codes) -> !b
  return
}
func.func @i(%codes: !codes) {
  // expected-error @+1 {{asks for elements that its threads do not hold}}
  %b = tile.dequantize %codes[32] of i4 block 0 : (!codes) -> !b
  return
}

// -----

#a = #tile.layout<registers [4:(0, 1), 2:(8, 0), 2:(0, 16)], lanes [4:(0, 4), 8:(1, 0)], warps []>
#b = #tile.layout<registers [4:(0, 1), 2:(0, 16)], lanes [4:(0, 4), 8:(1, 0)], warps []>
#c = #tile.layout<registers [2:(0, 1), 2:(8, 0)], lanes [4:(0, 2), 8:(1, 0)], warps []>
#scales = #tile.layout<registers [4:(0, 1)], lanes [4:(0, 0), 8:(1, 0)], warps []>
!a = !tile.frag<16x32xi8, #a>
!b = !tile.frag<8x32xi8, #b>
!c = !tile.frag<16x8xf32, #c>
!powers = !tile.frag<8x4xf8E8M0FNU, #scales>
!scales = !tile.frag<8x4xf8E4M3FN, #scales>
func.func @f(%a: !a, %b: !b, %s: !powers, %c: !c) {
  // expected-error @+1 {{multiplies MXFP8, MXFP4 or NVFP4 into f32}}
  %d = tile.scaled_mma %a times %s, %b times %s, %c : (!a, !powers, !b, !powers, !c) -> !c
  return
}
func.func @g(%a: !a, %b: !b, %s: !scales, %c: !c) {
  // expected-error @+1 {{expected an operand laid out as}}
  %d = tile.scaled_mma %a times %s, %b times %s, %c : (!a, !scales, !b, !scales, !c) -> !c
  return
}
func.func @h(%c: !c) {
  // expected-error @+1 {{needs the slices of its result, each once}}
  %d = tile.join %c, %c : (!c, !c) -> !c
  return
}
func.func @no_pieces() {
  // expected-error @+1 {{needs at least one piece}}
  %d = tile.join : () -> !c
  return
}
func.func @i(%c: !c) {
  // expected-error @+1 {{needs whole segments, a power of two long, that each lie in one warp}}
  %d = tile.reduce_segments addf %c every 16 : !c
  return
}

// -----

func.func @f(%tile: !tile.smem<8x32xi8, swizzle 32>, %by: i32) {
  // expected-error @+1 {{needs a tile with rows of 16 bytes, which is then only loaded from}}
  %moved = tile.advance %tile by %by : !tile.smem<8x32xi8, swizzle 32>
  return
}
