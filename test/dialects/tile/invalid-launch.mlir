// Until it has waited, a thread of a dependent kernel touches only constants.
// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics

tile.kernel @k(%x: !tile.buffer<i32> {tile.from = #tile.memory<operand 0>})
    attributes {target = "sm_90", warps = 1 : i32, grid = #sym.dim<1>} {
  %zero = arith.constant 0 : i64
  // expected-error @+1 {{comes before 'tile.grid_dep wait', so it may touch only constants}}
  %early = tile.fetch %x[%zero] : !tile.buffer<i32> -> i32
  tile.grid_dep wait
}

// -----

tile.kernel @k(%x: !tile.buffer<i32> {tile.from = #tile.memory<operand 0>})
    attributes {target = "sm_90", warps = 2 : i32, grid = #sym.dim<1>} {
  %zero = arith.constant 0 : i64
  tile.roles {
    tile.role 1 x 1 warps {
    ^bb0(%group: i32):
      tile.grid_dep wait
    }
    tile.role 1 x 1 warps {
    ^bb0(%group: i32):
      // expected-error @+1 {{comes before 'tile.grid_dep wait'}}
      %early = tile.fetch %x[%zero] : !tile.buffer<i32> -> i32
    }
  }
}

// -----

tile.kernel @k(%x: !tile.buffer<i32> {tile.from = #tile.memory<operand 0>},
               %n: i64 {tile.from = #sym.dim<n>})
    attributes {target = "sm_90", warps = 1 : i32, grid = #sym.dim<1>} {
  %sometimes = arith.trunci %n : i64 to i1
  scf.if %sometimes {
    tile.grid_dep wait
  }
  // expected-error @+1 {{comes before 'tile.grid_dep wait'}}
  %early = tile.fetch %x[%n] : !tile.buffer<i32> -> i32
}
