// RUN: warpsmith-opt %s --graph-fold-padding | FileCheck %s

// CHECK-LABEL: @through_views
// CHECK-NOT: graph.concat
// CHECK: %[[X:.*]] = graph.transpose %arg0 [1, 0] : <[4, n] x f16> -> <[n, 4] x f16>
// CHECK: graph.unfold %[[X]] strides [1] dilations [1] before [3] after [2]
func.func @through_views(%x: !graph.tensor<[4, n] x f16>) -> !graph.tensor<[n + 3, 3, 4] x f16> {
  %zero = graph.constant dense<0.0> : tensor<f16>
  %zeros = graph.broadcast %zero : <[] x f16> -> <[4, 2] x f16>
  %padded = graph.concat %zeros, %x, %zeros axis 1 : <[4, 2] x f16>, <[4, n] x f16>, <[4, 2] x f16> -> <[4, n + 4] x f16>
  %last = graph.transpose %padded [1, 0] : <[4, n + 4] x f16> -> <[n + 4, 4] x f16>
  %w = graph.unfold %last strides [1] dilations [1] before [1] after [0] : <[n + 4, 4] x f16> -> <[n + 3, 3, 4] x f16>
  return %w : !graph.tensor<[n + 3, 3, 4] x f16>
}

// Only the zeros go.
// CHECK-LABEL: @other_values
// CHECK: %[[X:.*]] = graph.concat %{{.*}}, %arg0 axis 0 {{.*}} -> <[9, 4] x f16>
// CHECK: graph.unfold %[[X]] strides [1] dilations [1] before [0] after [1]
func.func @other_values(%x: !graph.tensor<[8, 4] x f16>) -> !graph.tensor<[8, 3, 4] x f16> {
  %ones = graph.constant dense<1.0> : tensor<1x4xf16>
  %zeros = graph.constant dense<0.0> : tensor<1x4xf16>
  %padded = graph.concat %ones, %x, %zeros axis 0 : <[1, 4] x f16>, <[8, 4] x f16>, <[1, 4] x f16> -> <[10, 4] x f16>
  %w = graph.unfold %padded strides [1] dilations [1] before [0] after [0] : <[10, 4] x f16> -> <[8, 3, 4] x f16>
  return %w : !graph.tensor<[8, 3, 4] x f16>
}
