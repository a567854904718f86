// Kernels, roles, barriers and rings that are refused.
// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{names the unknown target 'sm_70'}}
tile.kernel @k() attributes {target = "sm_70", warps = 1 : i32, grid = #sym.dim<1>} {
  tile.sync group
}

// -----

// expected-error @+1 {{needs a body}}
tile.kernel @k() attributes {target = "sm_80", warps = 1 : i32, grid = #sym.dim<1>}

// -----

// expected-error @+1 {{argument 0 needs a 'tile.from' that gives '!tile.buffer<f16>'}}
tile.kernel @k(%x: !tile.buffer<f16> {tile.from = #sym.dim<n>})
    attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  tile.sync group
}

// -----

// expected-error @+1 {{attribute 'blocks_per_sm' failed to satisfy constraint}}
tile.kernel @k()
    attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>, blocks_per_sm = 0 : i32} {
  tile.roles {
    tile.role 1 x 1 warps {
^bb0(%group: i32):
    }
  }
}

// -----

tile.kernel @k() attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  // expected-error @+1 {{expects parent op 'builtin.module'}}
  tile.kernel @k() attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
    tile.sync group
  }
}

// -----

tile.kernel @k() attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  tile.roles {
    // expected-error @+1 {{is not a role}}
    tile.sync group
  }
}

// -----

tile.kernel @k() attributes {target = "sm_90a", warps = 8 : i32, grid = #sym.dim<1>} {
  // expected-error @+1 {{deals out 4 warps of 8}}
  tile.roles {
    tile.role 1 x 4 warps {
^bb0(%group: i32):
    }
  }
}

// -----

tile.kernel @k() attributes {target = "sm_90a", warps = 12 : i32, grid = #sym.dim<1>} {
  // expected-error @+1 {{asks for 98304 registers of 65536}}
  tile.roles {
    tile.role 3 x 4 warps registers 256 {
^bb0(%group: i32):
    }
  }
}

// -----

tile.kernel @k() attributes {target = "sm_90a", warps = 2 : i32, grid = #sym.dim<1>} {
  tile.roles {
    // expected-error @+1 {{must be whole warpgroups to set registers or use wgmma or tensor memory}}
    tile.role 1 x 2 warps registers 40 {
^bb0(%group: i32):
    }
  }
}

// -----

#acc = #tile.layout<registers [2:(0, 1), 2:(8, 0), 8:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps [4:(16, 0)]>
!pending = !tile.pending<64x64xf32, #acc>
!square = !tile.smem<64x64xf16, swizzle 128>
tile.kernel @k() attributes {target = "sm_90a", warps = 5 : i32, grid = #sym.dim<1>} {
  tile.roles {
    tile.role 1 x 1 warps single { ^bb0(%group: i32): }
    // expected-error @+1 {{must be whole warpgroups to set registers or use wgmma or tensor memory}}
    tile.role 1 x 4 warps {
    ^bb0(%group: i32):
      %tile = tile.alloc : !square
      %p = tile.mma %tile, %tile : !square, !square -> !pending
    }
  }
}

// -----

tile.kernel @k() attributes {target = "sm_90a", warps = 4 : i32, grid = #sym.dim<1>} {
  tile.roles {
    // expected-error @+1 {{expected a multiple of 8 registers from 24 to 256, got 100}}
    tile.role 1 x 4 warps registers 100 {
^bb0(%group: i32):
    }
  }
}

// -----

tile.kernel @k() attributes {target = "sm_90a", warps = 2 : i32, grid = #sym.dim<1>} {
  tile.roles {
    // expected-error @+1 {{has one group if it is single}}
    tile.role 2 x 1 warps single {
^bb0(%group: i32):
    }
  }
}

// -----

tile.kernel @k() attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  tile.roles {
    tile.role 1 x 1 warps single {
^bb0(%group: i32):
      // expected-error @+1 {{needs all threads of its group, but a single one runs it}}
      tile.drain leaving 0
    }
  }
}

// -----

#lanes = #tile.layout<registers [], lanes [32:(0, 1)], warps []>
tile.kernel @k() attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  %true = arith.constant true
  %x = tile.map() : () -> !tile.frag<1x32xi1, #lanes> {
  ^bb0(%row: i32, %column: i32):
    tile.yield %true : i1
  }
  tile.roles {
    tile.role 1 x 1 warps single {
    ^bb0(%group: i32):
      // expected-error @+1 {{needs all threads of its group, but a single one runs it}}
      %y = tile.any %x : !tile.frag<1x32xi1, #lanes>
    }
  }
}

// -----

#lanes = #tile.layout<registers [], lanes [32:(0, 1)], warps []>
tile.kernel @k() attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  %true = arith.constant true
  %x = tile.map() : () -> !tile.frag<1x32xi1, #lanes> {
  ^bb0(%row: i32, %column: i32):
    tile.yield %true : i1
  }
  tile.roles {
    tile.role 1 x 1 warps single {
    ^bb0(%group: i32):
      // expected-error @+1 {{needs all threads of its group, but a single one runs it}}
      %y = tile.reduce_segments ori %x every 16 : !tile.frag<1x32xi1, #lanes>
    }
  }
}

// -----

tile.kernel @k() attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  tile.roles {
    tile.role 1 x 1 warps single {
^bb0(%group: i32):
      // expected-error @+1 {{would wait for threads that do not run it}}
      tile.sync cluster
    }
  }
}

// -----

tile.kernel @k() attributes {target = "sm_90a", warps = 2 : i32, grid = #sym.dim<1>} {
  tile.roles {
    tile.role 1 x 1 warps {
^bb0(%group: i32):
      // expected-error @+1 {{only one role may have any}}
      tile.sync cluster
    }
    tile.role 1 x 1 warps {
^bb0(%group: i32):
      tile.sync cluster
    }
  }
}

// -----

tile.kernel @k() attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  %n = tile.cluster_index
  // expected-error @+1 {{expects its body to take one i32}}
  tile.work %n { ^bb0(%item: i64): }
}

// -----

tile.kernel @k() attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  %n = tile.cluster_index
  // expected-error @+1 {{needs a role of several groups}}
  tile.work %n alternating { ^bb0(%item: i32): }
}

// -----

tile.kernel @k() attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  tile.roles {
    tile.role 1 x 1 warps {
^bb0(%group: i32):
      // expected-error @+1 {{needs a role of several groups}}
      tile.turn take
    }
  }
}

// -----

func.func @f(%counters: !tile.buffer<f32>, %i: i32) {
  // expected-error @+1 {{counts in i32, got 'f32'}}
  %last = tile.ticket %counters[%i] of %i : !tile.buffer<f32>
  return
}

// -----

!async = !tile.ring<cp_async, 2 x [<64x64xf16, swizzle 128>]>
tile.kernel @k() attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  // expected-error @+1 {{has consumers, and may multicast, exactly when TMA fills it}}
  %ring = tile.ring consumers 1 : !async
}

// -----

!tma = !tile.ring<tma, 2 x [<64x64xf16, swizzle 128>]>
tile.kernel @k() attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  tile.roles {
    tile.role 1 x 1 warps {
^bb0(%group: i32):
    }
  }
  // expected-error @+1 {{must come before the first tile.roles, which readies its barriers}}
  %ring = tile.ring consumers 1 : !tma
}
