// Types and attributes that are refused.
// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{a digit has a positive size and steps forward along one axis at most}}
#bad = #tile.layout<registers [2:(1, 1)], lanes [32:(0, 1)], warps []>

// -----

// expected-error @+1 {{expected at most 4096 registers and 32 warps}}
#bad = #tile.layout<registers [65536:(1, 0), 65536:(0, 32)], lanes [32:(0, 1)], warps []>

// -----

// expected-error @+1 {{expected 32 lanes, got 16}}
#bad = #tile.layout<registers [], lanes [16:(0, 1)], warps []>

// -----

// expected-error @+1 {{only lanes and warps may replicate an element}}
#bad = #tile.layout<registers [2:(0, 0)], lanes [32:(0, 1)], warps []>

// -----

// expected-error @+1 {{the digits must cover the tile with no gap and no overlap}}
#bad = #tile.layout<registers [2:(0, 1)], lanes [32:(0, 1)], warps []>

// -----

// expected-error @+1 {{the digits must cover the tile with no gap and no overlap}}
#bad = #tile.layout<registers [], lanes [32:(0, 1)], warps [2:(0, 64)]>

// -----

// expected-error @+1 {{expected a stride for each axis but the first, got 2 for 2 axes}}
#bad = #tile.strided<<operand 0> + 0, extents [64, m], strides [1, 64]>

// -----

// expected-error @+1 {{expected floats or signless integers of 1, 2, 4 or 8 bytes, got 'i1'}}
!bad = !tile.buffer<i1>

// -----

#lanes = #tile.layout<registers [], lanes [32:(0, 1)], warps []>
// expected-error @+1 {{expected floats or signless integers of 1, 2, 4 or 8 bytes, got 'index'}}
!bad = !tile.frag<1x32xindex, #lanes>

// -----

#lanes = #tile.layout<registers [], lanes [32:(0, 1)], warps []>
// expected-error @+1 {{the layout covers 1x32, not 2x32}}
!bad = !tile.frag<2x32xf32, #lanes>

// -----

// expected-error @+1 {{a tensor map has 2 to 5 axes and a box of 1 to 256 rows, got 2 and 512}}
!bad = !tile.tensor_map<f16, rank 2, box 512, swizzle 128>

// -----

// expected-error @+1 {{a tile has two axes, of at most 1048576 elements}}
!bad = !tile.smem<2x8x64xf16, swizzle 128>

// -----

// expected-error @+1 {{a tile has two axes, of at most 1048576 elements}}
!bad = !tile.smem<4294967304x64xf16, swizzle 128>

// -----

// expected-error @+1 {{expected a swizzle of 16, 32, 64 or 128 bytes, got 48}}
!bad = !tile.smem<8x24xf16, swizzle 48>

// -----

// expected-error @+1 {{a tile of 8589934592 bytes fits in no shared memory}}
!bad = !tile.smem<65536x65536xf16, swizzle 128>

// -----

// expected-error @+1 {{expected whole panels of 128 bytes, got 64}}
!bad = !tile.smem<8x32xf16, swizzle 128>

// -----

// expected-error @+1 {{a panel holds a multiple of 8 rows, got 12 in 1536 bytes}}
!bad = !tile.smem<12x64xf16, swizzle 128>

// -----

// expected-error @+1 {{expected 2 to 64 stages, got 1}}
!bad = !tile.ring<cp_async, 1 x [<8x64xf16, swizzle 128>]>

// -----

// expected-error @+1 {{a ring's tiles have no gaps between their panels}}
!bad = !tile.ring<tma, 1 x [<8x128xf16, swizzle 128, panel 2048>]>
