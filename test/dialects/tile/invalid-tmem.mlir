// Uses of tensor memory that are refused.
// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{expected 64 or 128 rows, and a multiple of 16 columns up to 256, got 96 x 32}}
!sums = !tile.tmem<96 x 32>

// -----

// expected-error @+1 {{tensor memory holds 1 to 2 such stages, got 3}}
!ring = !tile.tmem_ring<3 x <128 x 256>>

// -----

tile.kernel @k() attributes {target = "sm_100a", warps = 1 : i32, grid = #sym.dim<1>} {
  // expected-error @+1 {{must be the kernel's only one}}
  %ring = tile.tmem_ring : !tile.tmem_ring<2 x <128 x 32>>
  %other = tile.tmem_ring : !tile.tmem_ring<2 x <128 x 32>>
  tile.roles {
    tile.role 1 x 1 warps {
    ^bb0(%group: i32):
    }
  }
}

// -----

tile.kernel @k() attributes {target = "sm_100a", warps = 1 : i32, grid = #sym.dim<1>} {
  tile.roles {
    tile.role 1 x 1 warps {
    ^bb0(%group: i32):
    }
  }
  // expected-error @+1 {{must come before the first tile.roles}}
  %ring = tile.tmem_ring : !tile.tmem_ring<2 x <128 x 32>>
}

// -----

tile.kernel @k() attributes {target = "sm_100a", warps = 1 : i32, grid = #sym.dim<1>} {
  // expected-error @+1 {{would let the next kernel take the tensor memory first}}
  tile.grid_dep signal
  %ring = tile.tmem_ring : !tile.tmem_ring<2 x <128 x 32>>
  tile.roles {
    tile.role 1 x 1 warps {
    ^bb0(%group: i32):
    }
  }
}

// -----

tile.kernel @k() attributes {target = "sm_100a", warps = 1 : i32, grid = #sym.dim<1>} {
  %ring = tile.tmem_ring : !tile.tmem_ring<2 x <128 x 32>>
  %true = arith.constant true
  // expected-error @+1 {{would leave tensor memory allocated}}
  tile.leave if %true
  tile.roles {
    tile.role 1 x 1 warps {
    ^bb0(%group: i32):
    }
  }
}

// -----

tile.kernel @k() attributes {target = "sm_100a", warps = 1 : i32, grid = #sym.dim<1>} {
  %ring = tile.tmem_ring : !tile.tmem_ring<2 x <128 x 32>>
  tile.roles {
    tile.role 1 x 1 warps single {
    ^bb0(%group: i32):
      // expected-error @+1 {{must be in the role that multiplies into tensor memory}}
      tile.commit %ring : !tile.tmem_ring<2 x <128 x 32>>
    }
  }
}

// -----

tile.kernel @k() attributes {target = "sm_100a", warps = 1 : i32, grid = #sym.dim<1>} {
  %ring = tile.tmem_ring : !tile.tmem_ring<2 x <128 x 32>>
  tile.roles {
    tile.role 1 x 1 warps {
    ^bb0(%group: i32):
      // expected-error @+1 {{needs a role of one warpgroup to take sums from tensor memory}}
      tile.release %ring : !tile.tmem_ring<2 x <128 x 32>>
    }
  }
}

// -----

tile.kernel @k() attributes {target = "sm_100a", warps = 1 : i32, grid = #sym.dim<1>} {
  %ring = tile.tmem_ring : !tile.tmem_ring<2 x <128 x 32>>
  %a = tile.alloc : !tile.smem<128x64xf16, swizzle 128>
  %b = tile.alloc : !tile.smem<32x64xbf16, swizzle 128>
  %true = arith.constant true
  tile.roles {
    tile.role 1 x 1 warps single {
    ^bb0(%group: i32):
      %sums = tile.acquire %ring : !tile.tmem_ring<2 x <128 x 32>>
      // expected-error @+1 {{multiplies two FP8, f16, bf16 or f32 operands}}
      tile.tmem_mma %a, %b into %sums adding %true
          : !tile.smem<128x64xf16, swizzle 128>, !tile.smem<32x64xbf16, swizzle 128>, !tile.tmem<128 x 32>
    }
  }
}

// -----

tile.kernel @k() attributes {target = "sm_100a", warps = 1 : i32, grid = #sym.dim<1>} {
  %ring = tile.tmem_ring : !tile.tmem_ring<2 x <128 x 32>>
  %a = tile.alloc : !tile.smem<128x64xf16, swizzle 128>
  %b = tile.alloc : !tile.smem<32x64xf16, swizzle 16>
  %true = arith.constant true
  tile.roles {
    tile.role 1 x 1 warps single {
    ^bb0(%group: i32):
      %sums = tile.acquire %ring : !tile.tmem_ring<2 x <128 x 32>>
      // expected-error @+1 {{reads swizzled tiles, and transposes only 16-bit ones}}
      tile.tmem_mma %a, %b into %sums adding %true
          : !tile.smem<128x64xf16, swizzle 128>, !tile.smem<32x64xf16, swizzle 16>, !tile.tmem<128 x 32>
    }
  }
}

// -----

tile.kernel @k() attributes {target = "sm_100a", warps = 1 : i32, grid = #sym.dim<1>} {
  %ring = tile.tmem_ring : !tile.tmem_ring<2 x <128 x 32>>
  %a = tile.alloc : !tile.smem<128x64xf16, swizzle 128>
  %b = tile.alloc : !tile.smem<128x64xf16, swizzle 128>
  %true = arith.constant true
  tile.roles {
    tile.role 1 x 1 warps single {
    ^bb0(%group: i32):
      %sums = tile.acquire %ring : !tile.tmem_ring<2 x <128 x 32>>
      // expected-error @+1 {{cannot multiply 128x64 by the transpose of 128x64}}
      tile.tmem_mma %a, %b into %sums adding %true
          : !tile.smem<128x64xf16, swizzle 128>, !tile.smem<128x64xf16, swizzle 128>, !tile.tmem<128 x 32>
    }
  }
}

// -----

tile.kernel @k() attributes {target = "sm_100a", warps = 1 : i32, grid = #sym.dim<1>} {
  %ring = tile.tmem_ring : !tile.tmem_ring<2 x <128 x 32>>
  %a = tile.alloc : !tile.smem<128x64xf16, swizzle 128>
  %b = tile.alloc : !tile.smem<32x64xf16, swizzle 128>
  %true = arith.constant true
  tile.roles {
    tile.role 1 x 1 warps {
    ^bb0(%group: i32):
      %sums = tile.acquire %ring : !tile.tmem_ring<2 x <128 x 32>>
      // expected-error @+1 {{needs a role that a single thread runs}}
      tile.tmem_mma %a, %b into %sums adding %true
          : !tile.smem<128x64xf16, swizzle 128>, !tile.smem<32x64xf16, swizzle 128>, !tile.tmem<128 x 32>
    }
  }
}

// -----

tile.kernel @k() attributes {target = "sm_100a", warps = 1 : i32, grid = #sym.dim<1>} {
  %ring = tile.tmem_ring : !tile.tmem_ring<2 x <128 x 32>>
  %shared = tile.ring consumers 1 multicast : !tile.ring<tma, 2 x [<32x64xf16, swizzle 128>]>
  %a = tile.alloc : !tile.smem<128x64xf16, swizzle 128>
  %b = tile.alloc : !tile.smem<32x64xf16, swizzle 128>
  %true = arith.constant true
  tile.roles {
    tile.role 1 x 1 warps single {
    ^bb0(%group: i32):
      %sums = tile.acquire %ring : !tile.tmem_ring<2 x <128 x 32>>
      tile.tmem_mma %a, %b into %sums adding %true
          : !tile.smem<128x64xf16, swizzle 128>, !tile.smem<32x64xf16, swizzle 128>, !tile.tmem<128 x 32>
      // expected-error @+1 {{cannot give a multicast ring back after tcgen05 products}}
      tile.release %shared : !tile.ring<tma, 2 x [<32x64xf16, swizzle 128>]>
    }
  }
}

// -----

#layout = #tile.layout<registers [2:(0, 1), 2:(8, 0), 4:(0, 8), 2:(16, 0)], lanes [4:(0, 2), 8:(1, 0)], warps [4:(32, 0)]>
tile.kernel @k() attributes {target = "sm_100a", warps = 4 : i32, grid = #sym.dim<1>} {
  %ring = tile.tmem_ring : !tile.tmem_ring<2 x <128 x 32>>
  tile.roles {
    tile.role 1 x 4 warps {
    ^bb0(%group: i32):
      %sums = tile.wait %ring : !tile.tmem_ring<2 x <128 x 32>>
      // expected-error @+1 {{reads all rows, and whole eights of the columns}}
      %slab = tile.tmem_load %sums[8] : !tile.tmem<128 x 32> -> !tile.frag<128x32xf32, #layout>
    }
  }
}

// -----

#layout = #tile.layout<registers [2:(0, 1), 2:(8, 0), 4:(0, 8), 2:(64, 0)], lanes [4:(0, 2), 8:(1, 0)], warps [4:(16, 0)]>
tile.kernel @k() attributes {target = "sm_100a", warps = 4 : i32, grid = #sym.dim<1>} {
  %ring = tile.tmem_ring : !tile.tmem_ring<2 x <128 x 32>>
  tile.roles {
    tile.role 1 x 4 warps {
    ^bb0(%group: i32):
      %sums = tile.wait %ring : !tile.tmem_ring<2 x <128 x 32>>
      // expected-error @+1 {{must give}}
      %slab = tile.tmem_load %sums[0] : !tile.tmem<128 x 32> -> !tile.frag<128x32xf32, #layout>
    }
  }
}

// -----

#layout = #tile.layout<registers [2:(0, 1), 2:(8, 0), 4:(0, 8), 2:(16, 0)], lanes [4:(0, 2), 8:(1, 0)], warps [4:(32, 0)]>
tile.kernel @k() attributes {target = "sm_100a", warps = 5 : i32, grid = #sym.dim<1>} {
  %ring = tile.tmem_ring : !tile.tmem_ring<2 x <128 x 32>>
  tile.roles {
    tile.role 1 x 1 warps {
    ^bb0(%group: i32):
    }
    // expected-error @+1 {{must be whole warpgroups}}
    tile.role 1 x 4 warps {
    ^bb0(%group: i32):
      %sums = tile.wait %ring : !tile.tmem_ring<2 x <128 x 32>>
      %slab = tile.tmem_load %sums[0] : !tile.tmem<128 x 32> -> !tile.frag<128x32xf32, #layout>
    }
  }
}

// -----

tile.kernel @k()
    attributes {target = "sm_100a", warps = 1 : i32, grid = #sym.dim<1>, cluster = 2 : i32} {
  // expected-error @+1 {{needs single blocks, or pairs with 128 rows and a multiple of 32 columns}}
  %ring = tile.tmem_ring : !tile.tmem_ring<2 x <64 x 32>>
  tile.roles {
    tile.role 1 x 1 warps {
    ^bb0(%group: i32):
    }
  }
}
