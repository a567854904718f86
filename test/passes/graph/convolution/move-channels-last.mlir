// RUN: warpsmith-opt %s --graph-move-channels-last --graph-simplify | FileCheck %s

// CHECK-LABEL: @cancels
// CHECK-NOT: graph.transpose
// CHECK: graph.broadcast %{{.*}} -> <[n, 8] x f16>
// CHECK-NEXT: graph.map({{.*}}) -> <[n, 8] x f16>
// CHECK: graph.slice %{{.*}} from [0, 4] by [1, 1] : <[n, 8] x f16> -> <[n, 4] x f16>
// CHECK-NEXT: %[[JOINED:.*]] = graph.concat {{.*}} axis 1 {{.*}} -> <[n, 12] x f16>
// CHECK-NEXT: graph.unfold %[[JOINED]]
func.func @cancels(%x: !graph.tensor<[n, 8] x f16>, %w: !graph.tensor<[8, 8] x f16>, %b: !graph.tensor<[8, 1] x f16>)
    -> !graph.tensor<[n, 3, 12] x f16> {
  %sums = graph.dot %x, %w : <[n, 8] x f16>, <[8, 8] x f16> -> <[n, 8] x f16>
  %first = graph.transpose %sums [1, 0] : <[n, 8] x f16> -> <[8, n] x f16>
  %bias = graph.broadcast %b : <[8, 1] x f16> -> <[8, n] x f16>
  %y = graph.map(%a = %first : f16, %c = %bias : f16) -> <[8, n] x f16> {
    %sum = arith.addf %a, %c : f32
    graph.yield %sum : f32
  }
  %half = graph.slice %y from [4, 0] by [1, 1] : <[8, n] x f16> -> <[4, n] x f16>
  %both = graph.concat %half, %first axis 0 : <[4, n] x f16>, <[8, n] x f16> -> <[12, n] x f16>
  %last = graph.transpose %both [1, 0] : <[12, n] x f16> -> <[n, 12] x f16>
  %windows = graph.unfold %last strides [1] dilations [1] before [1] after [1] : <[n, 12] x f16> -> <[n, 3, 12] x f16>
  return %windows : !graph.tensor<[n, 3, 12] x f16>
}

// A group's row has the channels of one pixel side by side.
// CHECK-LABEL: @groups
// CHECK: graph.transpose %{{.*}} [1, 0, 2] : <[n, 2, 4] x f16> -> <[2, n, 4] x f16>
// CHECK: graph.reduce sum %{{.*}} axis 1 : <[2, 4*n] x f16> -> <[2, 1] x f32>
func.func @groups(%x: !graph.tensor<[n, 8] x f16>, %w: !graph.tensor<[8, 8] x f16>) -> !graph.tensor<[2, 1] x f32> {
  %windows = graph.unfold %x strides [1] dilations [1] before [1] after [-1] : <[n, 8] x f16> -> <[n, 1, 8] x f16>
  %rows = graph.reshape %windows : <[n, 1, 8] x f16> -> <[n, 8] x f16>
  %sums = graph.dot %rows, %w : <[n, 8] x f16>, <[8, 8] x f16> -> <[n, 8] x f16>
  %first = graph.transpose %sums [1, 0] : <[n, 8] x f16> -> <[8, n] x f16>
  %groups = graph.reshape %first : <[8, n] x f16> -> <[2, 4*n] x f16>
  %total = graph.reduce sum %groups axis 1 : <[2, 4*n] x f16> -> <[2, 1] x f32>
  return %total : !graph.tensor<[2, 1] x f32>
}

// CHECK-LABEL: @no_windows
// CHECK: graph.transpose
// CHECK-NEXT: graph.reduce sum %{{.*}} axis 1
func.func @no_windows(%x: !graph.tensor<[n, 8] x f16>, %w: !graph.tensor<[8, 8] x f16>) -> !graph.tensor<[8, 1] x f32> {
  %sums = graph.dot %x, %w : <[n, 8] x f16>, <[8, 8] x f16> -> <[n, 8] x f16>
  %first = graph.transpose %sums [1, 0] : <[n, 8] x f16> -> <[8, n] x f16>
  %total = graph.reduce sum %first axis 1 : <[8, n] x f16> -> <[8, 1] x f32>
  return %total : !graph.tensor<[8, 1] x f32>
}
