// Valid tile IR that cannot become a thread's program.
// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics --tile-to-nvvm

// expected-error @+1 {{has no shared-memory plan; run tile-allocate-shared first}}
tile.kernel @k() attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>} {
  tile.sync group
}

// -----

!small = !tile.smem<16x16xf16, swizzle 32>
tile.kernel @k()
    attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>, shared_bytes = 512 : i32} {
  // expected-error @+1 {{has no shared-memory plan; run tile-allocate-shared first}}
  %tile = tile.alloc : !small
}

// -----

tile.kernel @k()
    attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>, shared_bytes = 0 : i32} {
  // expected-error @+1 {{is not control flow that a kernel can hold}}
  scf.execute_region {
    scf.yield
  }
}

// -----

!small = !tile.smem<16x16xf16, swizzle 32>
tile.kernel @k()
    attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>, shared_bytes = 512 : i32} {
  %tile = tile.alloc {offset = 0 : i32} : !small
  %true = arith.constant true
  // expected-error @+1 {{cannot take or give '!tile.smem<16x16xf16, swizzle 32>'}}
  %either = arith.select %true, %tile, %tile : !small
}

// -----

!async = !tile.ring<cp_async, 2 x [<64x64xf16, swizzle 128>]>
tile.kernel @k()
    attributes {target = "sm_90a", warps = 1 : i32, grid = #sym.dim<1>, shared_bytes = 16384 : i32} {
  %ring = tile.ring {offset = 0 : i32} : !async
  %n = tile.cluster_index
  // expected-error @+1 {{cannot take or give '!tile.ring}}
  %last = scf.for %i = %n to %n step %n iter_args(%carried = %ring) -> !async : i32 {
    scf.yield %carried : !async
  }
}

// -----

// expected-error @+1 {{needs 18 named barriers for its roles, and a block has 16}}
tile.kernel @k()
    attributes {target = "sm_90a", warps = 16 : i32, grid = #sym.dim<1>, shared_bytes = 0 : i32} {
  tile.roles {
    tile.role 16 x 1 warps {
^bb0(%group: i32):
      tile.sync group
    }
  }
}
