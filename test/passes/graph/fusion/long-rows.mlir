// RUN: warpsmith-opt %s --split-input-file --graph-fuse | FileCheck %s --implicit-check-not=graph.rows

// CHECK-LABEL: @in_two_steps
// CHECK: %[[PIECES:.*]] = graph.rows(%arg0) over [245, 4096]
// CHECK: graph.load 0[4096*i0 + i1] where
// CHECK: graph.rows(%[[PIECES]]) over [245]
func.func @in_two_steps(%x: !graph.tensor<[1000000] x f16>) -> !graph.tensor<[1] x f16> {
  %y = graph.reduce max %x axis 0 : <[1000000] x f16> -> <[1] x f16>
  return %y : !graph.tensor<[1] x f16>
}

// -----

// CHECK-LABEL: @enough_rows
// CHECK: graph.rows(%arg0) over [64, 1000000]
func.func @enough_rows(%x: !graph.tensor<[64, 1000000] x f16>) -> !graph.tensor<[64, 1] x f16> {
  %y = graph.reduce sum %x axis 1 : <[64, 1000000] x f16> -> <[64, 1] x f16>
  return %y : !graph.tensor<[64, 1] x f16>
}
