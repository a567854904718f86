// Uses of tensor memory that are refused.
// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{expected 64 or 128 rows, and a multiple of 16 columns up to 256, got 96 x 32}}
!sums = !tile.tmem<96 x 32>

// -----

// expected-error @+1 {{tensor memory holds 1 to 2 such stages, got 3}}
!ring = !tile.tmem_ring<3 x <128 x 256>>

// -----

tile.kernel @k() attributes {target = "sm_100a", warps = 1 : i32, grid = #sym.dim<1>} {
  // expected-error @+1 {{other rings need 576 columns of tensor memory, which has 512}}
  %ring = tile.tmem_ring : !tile.tmem_ring<2 x <128 x 32>>
  %other = tile.tmem_ring : !tile.tmem_ring<2 x <128 x 256>>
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
      // expected-error @+1 {{or in one of warpgroups}}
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
      // expected-error @+1 {{moves all rows, and whole eights of the columns}}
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
      // expected-error @+1 {{must move}}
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

// -----

// expected-error @+1 {{expected 128 rows, and a multiple of 16 columns up to 256, got 64 x 32}}
!left = !tile.tmem<64 x 32 x f16>

// -----

// expected-error @+1 {{expected a multiple of 32 rows and of 4 columns}}
!scales = !tile.tmem<48 x 4 x f8E8M0FNU>

// -----

// expected-error @+1 {{tensor memory holds f32, f16, bf16, f8E8M0FNU or f8E4M3FN, got 'i8'}}
!codes = !tile.tmem<128 x 32 x i8>

// -----

!ring = !tile.tmem_ring<1 x <128 x 32>>
tile.kernel @k() attributes {target = "sm_100a", warps = 8 : i32, grid = #sym.dim<1>} {
  // expected-error @+1 {{needs one role that multiplies at one end}}
  %ring = tile.tmem_ring : !ring
  tile.roles {
    tile.role 1 x 4 warps {
    ^bb0(%group: i32):
      tile.commit %ring : !ring
    }
    tile.role 1 x 4 warps {
    ^bb0(%group: i32):
      tile.release %ring : !ring
    }
  }
}

// -----

!ring = !tile.tmem_ring<1 x <128 x 32>>
!a = !tile.smem<128x16xf16, swizzle 32>
!b = !tile.smem<32x16xf16, swizzle 32>
!sums = !tile.tmem<128 x 32>
tile.kernel @k() attributes {target = "sm_100a", warps = 9 : i32, grid = #sym.dim<1>} {
  // expected-error @+1 {{needs as many groups at one end as at the other}}
  %ring = tile.tmem_ring : !ring
  %a = tile.alloc : !a
  %b = tile.alloc : !b
  %true = arith.constant true
  tile.roles {
    tile.role 2 x 4 warps {
    ^bb0(%group: i32):
      tile.release %ring : !ring
    }
    tile.role 1 x 1 warps single {
    ^bb0(%group: i32):
      %sums = tile.acquire %ring : !ring
      tile.tmem_mma %a, %b into %sums adding %true : !a, !b, !sums
    }
  }
}

// -----

!ring = !tile.tmem_ring<1 x <128 x 32>>
!b = !tile.smem<32x32xf32, swizzle 32>
!sums = !tile.tmem<128 x 32>
tile.kernel @k() attributes {target = "sm_100a", warps = 1 : i32, grid = #sym.dim<1>} {
  %ring = tile.tmem_ring : !ring
  %b = tile.alloc : !b
  %true = arith.constant true
  tile.roles {
    tile.role 1 x 1 warps single {
    ^bb0(%group: i32):
      %sums = tile.acquire %ring : !ring
      // expected-error @+1 {{takes only a 16-bit operand from tensor memory}}
      tile.tmem_mma %sums, %b into %sums adding %true : !sums, !b, !sums
    }
  }
}

// -----

!ring = !tile.tmem_ring<1 x <128 x 32>, <128 x 4 x f8E8M0FNU>, <64 x 4 x f8E8M0FNU>>
!a = !tile.smem<128x32xi8, swizzle 32>
!b = !tile.smem<32x32xi8, swizzle 32>
!sums = !tile.tmem<128 x 32>
tile.kernel @k() attributes {target = "sm_100a", warps = 1 : i32, grid = #sym.dim<1>} {
  %ring = tile.tmem_ring : !ring
  %a = tile.alloc : !a
  %b = tile.alloc : !b
  %true = arith.constant true
  tile.roles {
    tile.role 1 x 1 warps single {
    ^bb0(%group: i32):
      %sums, %sa, %sb = tile.acquire %ring : !ring
      // expected-error @+1 {{as many scales for each row and column}}
      tile.tmem_mma %a, %b times %sa, %sb into %sums adding %true
          : !a, !b, !sums, !tile.tmem<128 x 4 x f8E8M0FNU>, !tile.tmem<64 x 4 x f8E8M0FNU>
    }
  }
}

// -----

!ring = !tile.tmem_ring<1 x <128 x 32>, <128 x 4 x f8E8M0FNU>, <32 x 4 x f8E8M0FNU>>
!a = !tile.smem<128x32xi8, swizzle 32>
!b = !tile.smem<32x32xi8, swizzle 32>
!sums = !tile.tmem<128 x 32>
tile.kernel @k() attributes {target = "sm_100a", warps = 1 : i32, grid = #sym.dim<1>} {
  %ring = tile.tmem_ring : !ring
  %a = tile.alloc : !a
  %b = tile.alloc : !b
  %true = arith.constant true
  tile.roles {
    tile.role 1 x 1 warps single {
    ^bb0(%group: i32):
      %sums, %sa, %sb = tile.acquire %ring : !ring
      // expected-error @+1 {{needs the codes and scales of MXFP8, MXFP4 or NVFP4}}
      tile.tmem_mma %a, %b times %sa, %sb into %sums adding %true
          : !a, !b, !sums, !tile.tmem<128 x 4 x f8E8M0FNU>, !tile.tmem<32 x 4 x f8E8M0FNU>
    }
  }
}

// -----

#rows = #tile.layout<registers [4:(0, 1)], lanes [32:(1, 0)], warps [4:(0, 0)]>
!frag = !tile.frag<32x4xf8E8M0FNU, #rows>
!scales = !tile.tmem<32 x 8 x f8E8M0FNU>
!ring = !tile.tmem_ring<1 x <32 x 8 x f8E8M0FNU>>
tile.kernel @k() attributes {target = "sm_100a", warps = 4 : i32, grid = #sym.dim<1>} {
  %ring = tile.tmem_ring : !ring
  tile.roles {
    tile.role 1 x 4 warps {
    ^bb0(%group: i32):
      %scales = tile.acquire %ring : !ring
      // expected-error @+1 {{reads only sums}}
      %held = tile.tmem_load %scales[0] : !scales -> !frag
    }
  }
}

// -----

#rows = #tile.layout<registers [4:(0, 1)], lanes [32:(1, 0)], warps [4:(0, 0)]>
!frag = !tile.frag<32x4xf8E8M0FNU, #rows>
!scales = !tile.tmem<32 x 8 x f8E8M0FNU>
!ring = !tile.tmem_ring<1 x <32 x 8 x f8E8M0FNU>>
tile.kernel @k() attributes {target = "sm_100a", warps = 4 : i32, grid = #sym.dim<1>} {
  %ring = tile.tmem_ring : !ring
  %shared = tile.alloc : !tile.smem<32x16xf8E8M0FNU, swizzle 16>
  tile.roles {
    tile.role 1 x 4 warps {
    ^bb0(%group: i32):
      %scales = tile.acquire %ring : !ring
      %held = tile.load %shared[0, 0] : !tile.smem<32x16xf8E8M0FNU, swizzle 16> -> !frag
      // expected-error @+1 {{moves all scales of}}
      tile.tmem_store %held, %scales[0] : !frag, !scales
    }
  }
}

// -----

tile.kernel @k() attributes {target = "sm_100a", warps = 4 : i32, grid = #sym.dim<1>} {
  tile.roles {
    // expected-error @+1 {{must be whole warpgroups to set registers}}
    tile.role 1 x 2 warps registers 40 {
    ^bb0(%group: i32):
    }
    tile.role 1 x 2 warps registers 48 {
    ^bb0(%group: i32):
    }
  }
}

// -----

!ring = !tile.tmem_ring<1 x <128 x 32>>
!a = !tile.smem<128x16xf16, swizzle 32>
!b = !tile.smem<16x16xf16, swizzle 32>
tile.kernel @k()
    attributes {target = "sm_100a", warps = 2 : i32, grid = #sym.dim<1>, cluster = 2 : i32} {
  // expected-error @+1 {{lets only one thread of each block multiply in a pair}}
  %ring = tile.tmem_ring : !ring
  %a = tile.alloc : !a
  %b = tile.alloc : !b
  %true = arith.constant true
  tile.roles {
    tile.role 2 x 1 warps single {
    ^bb0(%group: i32):
      %sums = tile.acquire %ring : !ring
      tile.tmem_mma %a, %b into %sums adding %true : !a, !b, !tile.tmem<128 x 32>
    }
  }
}

// -----

!ring = !tile.tmem_ring<1 x <128 x 32>>
tile.kernel @k() attributes {target = "sm_100a", warps = 1 : i32, grid = #sym.dim<1>} {
  %ring = tile.tmem_ring : !ring
  %true = arith.constant true
  // expected-error @+1 {{cannot take a ring in tensor memory}}
  %same = arith.select %true, %ring, %ring : !ring
  tile.roles {
    tile.role 1 x 1 warps {
    ^bb0(%group: i32):
    }
  }
}
