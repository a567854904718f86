// RUN: warpsmith-opt %s --graph-arrange-filters | FileCheck %s

// CHECK-LABEL: @taps_last
// CHECK: %[[W:.*]] = graph.constant "w" dense<{{\[\[}}0{{.*}}, 2{{.*}}, 1{{.*}}, 3{{.*}}], [4{{.*}}, 6{{.*}}, 5{{.*}}, 7{{.*}}]]> : tensor<2x4xf16>
// CHECK-NEXT: %[[B:.*]] = graph.transpose %[[W]] [1, 0]
// CHECK-NEXT: graph.dot %arg0, %[[B]]
func.func @taps_last(%rows: !graph.tensor<[n, 4] x f16>) -> !graph.tensor<[n, 2] x f16> {
  %w = graph.constant "w" dense<[[[0.0, 1.0], [2.0, 3.0]], [[4.0, 5.0], [6.0, 7.0]]]> : tensor<2x2x2xf16>
  %moved = graph.transpose %w [2, 1, 0] : <[2, 2, 2] x f16> -> <[2, 2, 2] x f16>
  %b = graph.reshape %moved : <[2, 2, 2] x f16> -> <[4, 2] x f16>
  %y = graph.dot %rows, %b : <[n, 4] x f16>, <[4, 2] x f16> -> <[n, 2] x f16>
  return %y : !graph.tensor<[n, 2] x f16>
}

// CHECK-LABEL: @already_a_matrix
// CHECK: graph.constant "w" {{.*}} : tensor<2x1x2xf16>
func.func @already_a_matrix(%rows: !graph.tensor<[n, 2] x f16>) -> !graph.tensor<[n, 2] x f16> {
  %w = graph.constant "w" dense<[[[0.0, 1.0]], [[2.0, 3.0]]]> : tensor<2x1x2xf16>
  %b = graph.reshape %w : <[2, 1, 2] x f16> -> <[2, 2] x f16>
  %y = graph.dot %rows, %b : <[n, 2] x f16>, <[2, 2] x f16> -> <[n, 2] x f16>
  return %y : !graph.tensor<[n, 2] x f16>
}
