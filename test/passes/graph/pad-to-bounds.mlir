// RUN: warpsmith-opt %s -split-input-file -graph-pad-to-bounds | FileCheck %s

// CHECK-LABEL: @scattered
// CHECK-NOT: graph.read
// CHECK: graph.iota : <[8] x i64>
// CHECK: arith.constant 9223372036854775807
// CHECK: graph.scatter {{.*}} : <[8] x i64> -> <[8] x i64>
func.func @scattered(%count: !graph.tensor<[] x i64>, %x: !graph.tensor<[8] x i64>)
    -> !graph.tensor<[8] x i64> {
  graph.read %count as "n" at_most 8 : <[] x i64>
  %at = graph.iota : <[n] x i64>
  %y = graph.scatter %at into %x[%at : i64] : <[n] x i64> -> <[8] x i64>
  return %y : !graph.tensor<[8] x i64>
}

// -----

// CHECK-LABEL: @returned
// CHECK: graph.read %arg0 as "n" at_most 8
func.func @returned(%count: !graph.tensor<[] x i64>, %x: !graph.tensor<[8] x i64>)
    -> (!graph.tensor<[8] x i64>, !graph.tensor<[n] x i64>) {
  graph.read %count as "n" at_most 8 : <[] x i64>
  %at = graph.iota : <[n] x i64>
  %y = graph.scatter %at into %x[%at : i64] : <[n] x i64> -> <[8] x i64>
  return %y, %at : !graph.tensor<[8] x i64>, !graph.tensor<[n] x i64>
}
