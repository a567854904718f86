// An op that the target lacks is refused by name; LLVM would abort on it.
// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics --tile-allocate-shared --tile-to-nvvm

#acc = #tile.layout<registers [2:(0, 1), 2:(8, 0), 8:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps [4:(16, 0)]>
!pending = !tile.pending<64x64xf32, #acc>
!square = !tile.smem<64x64xf16, swizzle 128>
tile.kernel @k() attributes {target = "sm_90", warps = 4 : i32, grid = #sym.dim<1>} {
  %tile = tile.alloc : !square
  // expected-error @+1 {{wgmma on sm_90 needs sm_90a}}
  %p = tile.mma %tile, %tile : !square, !square -> !pending
}

// -----

tile.kernel @k() attributes {target = "sm_90", warps = 4 : i32, grid = #sym.dim<1>} {
  tile.roles {
    // expected-error @+1 {{setmaxnreg on sm_90 needs sm_90a}}
    tile.role 1 x 4 warps registers 40 {
^bb0(%group: i32):
    }
  }
}

// -----

!tma = !tile.ring<tma, 2 x [<64x64xf16, swizzle 128>]>
tile.kernel @k() attributes {target = "sm_89", warps = 1 : i32, grid = #sym.dim<1>} {
  // expected-error @+1 {{tma does not exist on sm_89}}
  %ring = tile.ring consumers 1 : !tma
  tile.roles {
    tile.role 1 x 1 warps {
^bb0(%group: i32):
    }
  }
}

// -----

!tma = !tile.ring<tma, 2 x [<64x64xf16, swizzle 128>]>
tile.kernel @k() attributes {target = "sm_120a", warps = 1 : i32, grid = #sym.dim<1>} {
  // expected-error @+1 {{tma-multicast does not exist on sm_120a}}
  %ring = tile.ring consumers 1 multicast : !tma
  tile.roles {
    tile.role 1 x 1 warps {
^bb0(%group: i32):
    }
  }
}

// -----

// expected-error @+1 {{clusters does not exist on sm_80}}
tile.kernel @k()
    attributes {target = "sm_80", warps = 1 : i32, grid = #sym.dim<1>, cluster = 2 : i32} {
  tile.sync group
}

// -----

tile.kernel @k() attributes {target = "sm_86", warps = 1 : i32, grid = #sym.dim<1>} {
  // expected-error @+1 {{clusters does not exist on sm_86}}
  tile.sync cluster
}

// -----

tile.kernel @k() attributes {target = "sm_120a", warps = 1 : i32, grid = #sym.dim<1>} {
  // expected-error @+1 {{tcgen05 does not exist on sm_120a}}
  %ring = tile.tmem_ring : !tile.tmem_ring<2 x <128 x 32>>
  tile.roles {
    tile.role 1 x 1 warps {
    ^bb0(%group: i32):
    }
  }
}
