// RUN: warpsmith-opt %s --graph-fold-upsampling | FileCheck %s

// CHECK-LABEL: @two_phases
// CHECK: graph.constant {{.*}}[1.000000e+00, 6.000000e+00, 0{{.*}}], [3.000000e+00, 4.000000e+00, 0
// CHECK: graph.unfold {{.*}} before [-i0 + 1] after [i0] : <[2, n, 1] x f16> -> <[2, n, 2, 1] x f16>
// CHECK: graph.dot {{.*}} : <[2, n, 2] x f16>, <[2, 2, 1] x f16> -> <[2, n, 1] x f16>
func.func @two_phases(%x: !graph.tensor<[n, 1, 1] x f16>) -> !graph.tensor<[2*n, 1] x f16> {
  %twice = graph.broadcast %x : <[n, 1, 1] x f16> -> <[n, 2, 1] x f16>
  %large = graph.reshape %twice : <[n, 2, 1] x f16> -> <[2*n, 1] x f16>
  %windows = graph.unfold %large strides [1] dilations [1] before [1] after [1] : <[2*n, 1] x f16> -> <[2*n, 3, 1] x f16>
  %rows = graph.reshape %windows : <[2*n, 3, 1] x f16> -> <[2*n, 3] x f16>
  %w = graph.constant dense<[[1.0], [2.0], [4.0]]> : tensor<3x1xf16>
  %y = graph.dot %rows, %w : <[2*n, 3] x f16>, <[3, 1] x f16> -> <[2*n, 1] x f16>
  return %y : !graph.tensor<[2*n, 1] x f16>
}

// CHECK-LABEL: @sum_would_overflow
// CHECK: graph.dot {{.*}} : <[2*n, 3] x f16>, <[3, 1] x f16>
func.func @sum_would_overflow(%x: !graph.tensor<[n, 1, 1] x f16>) -> !graph.tensor<[2*n, 1] x f16> {
  %twice = graph.broadcast %x : <[n, 1, 1] x f16> -> <[n, 2, 1] x f16>
  %large = graph.reshape %twice : <[n, 2, 1] x f16> -> <[2*n, 1] x f16>
  %windows = graph.unfold %large strides [1] dilations [1] before [1] after [1] : <[2*n, 1] x f16> -> <[2*n, 3, 1] x f16>
  %rows = graph.reshape %windows : <[2*n, 3, 1] x f16> -> <[2*n, 3] x f16>
  %w = graph.constant dense<[[1.0], [40000.0], [40000.0]]> : tensor<3x1xf16>
  %y = graph.dot %rows, %w : <[2*n, 3] x f16>, <[3, 1] x f16> -> <[2*n, 1] x f16>
  return %y : !graph.tensor<[2*n, 1] x f16>
}
