// RUN: warpsmith-opt %s --graph-simplify | FileCheck %s

!matrix = !graph.tensor<[n, 8] x f16>

// CHECK-LABEL: func @views_cancel
// CHECK-NEXT: return %arg0
func.func @views_cancel(%x: !matrix) -> !matrix {
  %0 = graph.transpose %x [1, 0] : <[n, 8] x f16> -> <[8, n] x f16>
  %1 = graph.reshape %0 : <[8, n] x f16> -> <[8*n] x f16>
  %2 = graph.reshape %1 : <[8*n] x f16> -> <[8, n] x f16>
  %3 = graph.transpose %2 [1, 0] : <[8, n] x f16> -> <[n, 8] x f16>
  return %3 : !matrix
}

// CHECK-LABEL: func @slices_reach_through_a_concat
// CHECK-NEXT: graph.slice %arg1 from [0, 5] by [1, -2] : <[n, 8] x f16> -> <[n, 2] x f16>
// CHECK-NEXT: return
func.func @slices_reach_through_a_concat(%x: !matrix, %y: !matrix) -> !graph.tensor<[n, 2] x f16> {
  %0 = graph.concat %x, %y axis 0 : <[n, 8] x f16>, <[n, 8] x f16> -> <[2*n, 8] x f16>
  %1 = graph.slice %0 from [0, 1] by [1, 2] : <[2*n, 8] x f16> -> <[2*n, 4] x f16>
  %2 = graph.slice %1 from [n, 2] by [1, -1] : <[2*n, 4] x f16> -> <[n, 2] x f16>
  return %2 : !graph.tensor<[n, 2] x f16>
}

// CHECK-LABEL: func @a_counting_gather_is_a_slice
// CHECK-NEXT: graph.slice %arg0 from [0, 0] by [1, 1] : <[64, 8] x f16> -> <[n, 8] x f16>
// CHECK-NEXT: return
func.func @a_counting_gather_is_a_slice(%table: !graph.tensor<[64, 8] x f16>) -> !matrix
    attributes {graph.ranges = {n = array<i64: 0, 64>}} {
  %0 = graph.iota : <[n] x i64>
  %1 = graph.reshape %0 : <[n] x i64> -> <[n, 1] x i64>
  %2 = graph.broadcast %1 : <[n, 1] x i64> -> <[n, 8] x i64>
  %3 = graph.gather %table[%2 : i64, axis 1] : <[64, 8] x f16> -> <[n, 8] x f16>
  return %3 : !matrix
}

// CHECK-LABEL: func @a_gather_that_may_clamp_stays
// CHECK: graph.gather
func.func @a_gather_that_may_clamp_stays(%table: !graph.tensor<[64] x f16>)
    -> !graph.tensor<[n] x f16> {
  %0 = graph.iota : <[n] x i64>
  %1 = graph.gather %table[%0 : i64] : <[64] x f16> -> <[n] x f16>
  return %1 : !graph.tensor<[n] x f16>
}

// CHECK-LABEL: func @stored_indices_may_count_too
// CHECK-NEXT: graph.slice %arg0 from [2] by [3] : <[64] x f16> -> <[3] x f16>
func.func @stored_indices_may_count_too(%x: !graph.tensor<[64] x f16>) -> !graph.tensor<[3] x f16> {
  %0 = graph.constant dense<[2, 5, 8]> : tensor<3xi64>
  %1 = graph.gather %x[%0 : i64] : <[64] x f16> -> <[3] x f16>
  return %1 : !graph.tensor<[3] x f16>
}

// CHECK-LABEL: func @a_scatter_over_everything_is_its_updates
// CHECK-NEXT: return %arg1
func.func @a_scatter_over_everything_is_its_updates(%x: !matrix, %y: !matrix) -> !matrix {
  %0 = graph.iota : <[8] x i64>
  %1 = graph.broadcast %0 : <[8] x i64> -> <[n, 8] x i64>
  %2 = graph.scatter %y into %x[axis 0, %1 : i64] : <[n, 8] x f16> -> <[n, 8] x f16>
  return %2 : !matrix
}

// CHECK-LABEL: func @a_scatter_into_an_input_needs_no_transposes
// CHECK-NEXT: graph.scatter %arg1 into %arg0[axis 1, %arg2 : i64] : <[1, 8] x f16> -> <[8, 40] x f16>
// CHECK-NEXT: return
func.func @a_scatter_into_an_input_needs_no_transposes(%cache: !graph.tensor<[8, 40] x f16>,
    %row: !graph.tensor<[1, 8] x f16>, %at: !graph.tensor<[1, 8] x i64>) -> !graph.tensor<[8, 40] x f16> {
  %0 = graph.transpose %cache [1, 0] : <[8, 40] x f16> -> <[40, 8] x f16>
  %1 = graph.scatter %row into %0[%at : i64, axis 1] : <[1, 8] x f16> -> <[40, 8] x f16>
  %2 = graph.transpose %1 [1, 0] : <[40, 8] x f16> -> <[8, 40] x f16>
  return %2 : !graph.tensor<[8, 40] x f16>
}

// CHECK-LABEL: func @scatters_that_fill_a_tensor_are_a_concat
// CHECK-NEXT: graph.concat %arg1, %arg2 axis 0
// CHECK-NEXT: return
func.func @scatters_that_fill_a_tensor_are_a_concat(%old: !graph.tensor<[12] x f16>,
    %a: !graph.tensor<[8] x f16>, %b: !graph.tensor<[4] x f16>) -> !graph.tensor<[12] x f16> {
  %all = graph.iota : <[12] x i64>
  %rest = graph.slice %all from [8] by [1] : <[12] x i64> -> <[4] x i64>
  %0 = graph.scatter %a into %old[axis 0] : <[8] x f16> -> <[12] x f16>
  %1 = graph.scatter %b into %0[%rest : i64] : <[4] x f16> -> <[12] x f16>
  return %1 : !graph.tensor<[12] x f16>
}
