// A hand-written candidate in the tile dialect: row-major f16 matrices, one warp for each 16 x 8
// tile of the result. docs/guide/custom-kernels.md walks through it.

#sums = #tile.layout<registers [2:(0, 1), 2:(8, 0)], lanes [4:(0, 2), 8:(1, 0)], warps []>
#left = #tile.layout<registers [2:(0, 1), 2:(8, 0), 2:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps []>
#right = #tile.layout<registers [2:(0, 1), 2:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps []>
!sums = !tile.frag<16x8xf32, #sums>
!left = !tile.frag<16x16xf16, #left>
!right = !tile.frag<8x16xf16, #right>
!result = !tile.frag<16x8xf16, #sums>

tile.kernel @warp_matmul(%a: !tile.buffer<f16> {tile.from = #tile.memory<operand 0>},
                         %b: !tile.buffer<f16> {tile.from = #tile.memory<operand 1>},
                         %y: !tile.buffer<f16> {tile.from = #tile.memory<result 0>},
                         %n: i32 {tile.from = #sym.dim<"$n">},
                         %k: i32 {tile.from = #sym.dim<"$k">})
    attributes {replaces = "matmul", multiples = {m = 16, n = 8, k = 16},
                target = "sm_80", warps = 1 : i32, grid = #sym.dim<floordiv("$m" * "$n", 128)>} {
  %c0 = arith.constant 0 : i32
  %c8 = arith.constant 8 : i32
  %c16 = arith.constant 16 : i32
  %tile = tile.cluster_index
  %across = arith.divui %n, %c8 : i32
  %tileRow = arith.divui %tile, %across : i32
  %tileColumn = arith.remui %tile, %across : i32
  %top = arith.muli %tileRow, %c16 : i32
  %first = arith.muli %tileColumn, %c8 : i32

  %zeros = tile.map() : () -> !sums {
  ^bb0(%row: i32, %column: i32):
    %zero = arith.constant 0.0 : f32
    tile.yield %zero : f32
  }
  %sums = scf.for %step = %c0 to %k step %c16 iter_args(%before = %zeros) -> !sums : i32 {
    %left = tile.gather %a vector 2 : !tile.buffer<f16> -> !left {
    ^bb0(%row: i32, %depth: i32):
      %i = arith.addi %top, %row : i32
      %j = arith.addi %step, %depth : i32
      %line = arith.muli %i, %k : i32
      %offset = arith.addi %line, %j : i32
      tile.yield %offset : i32
    }
    // Both operands of an MMA have the depth as their columns.
    %right = tile.gather %b vector 1 : !tile.buffer<f16> -> !right {
    ^bb0(%column: i32, %depth: i32):
      %i = arith.addi %step, %depth : i32
      %j = arith.addi %first, %column : i32
      %line = arith.muli %i, %n : i32
      %offset = arith.addi %line, %j : i32
      tile.yield %offset : i32
    }
    %after = tile.mma %left, %right, %before : !left, !right, !sums -> !sums
    scf.yield %after : !sums
  }

  %result = tile.map(%sums) : (!sums) -> !result {
  ^bb0(%row: i32, %column: i32, %sum: f32):
    %rounded = arith.truncf %sum : f32 to f16
    tile.yield %rounded : f16
  }
  tile.scatter %result, %y vector 2 : !result, !tile.buffer<f16> {
  ^bb0(%row: i32, %column: i32):
    %i = arith.addi %top, %row : i32
    %j = arith.addi %first, %column : i32
    %line = arith.muli %i, %n : i32
    %offset = arith.addi %line, %j : i32
    tile.yield %offset : i32
  }
}
