// RUN: warpsmith-opt %s --graph-sum-depthwise-taps | FileCheck %s
// RUN: warpsmith-opt %s --graph-fuse | FileCheck %s --check-prefix=FUSED

// CHECK-LABEL: @constant_weights
// CHECK: graph.constant "w.taps" {{.*}} tensor<3x8xf16>
// CHECK-NOT: graph.dot
// CHECK: graph.reduce sum {{.*}} axis 4 {{.*}} -> <[n, 10, 8, 1, 1] x f16>
// FUSED-LABEL: @constant_weights
// FUSED: graph.rows({{.*}}) over [n, 10, 8, 3]
// FUSED-NEXT: graph.load 0[80*i0 + 8*i1 + i2 + 8*i3 - 8] where
// FUSED-NEXT: graph.load 1[i2 + 8*i3]
// FUSED-NEXT: arith.mulf
// FUSED-NEXT: graph.row_reduce sum
// FUSED-NEXT: graph.store {{.*}} to 0[80*i0 + 8*i1 + i2]
func.func @constant_weights(%x: !graph.tensor<[n, 10, 8, 1] x f16>)
    -> !graph.tensor<[10*n, 8, 1] x f16> {
  %w = graph.constant "w" dense<0.5> : tensor<8x3x1xf16>
  %groups = graph.transpose %x [2, 0, 1, 3] : <[n, 10, 8, 1] x f16> -> <[8, n, 10, 1] x f16>
  %windows = graph.unfold %groups strides [1] dilations [1] before [1] after [1]
      : <[8, n, 10, 1] x f16> -> <[8, n, 10, 3, 1] x f16>
  %rows = graph.reshape %windows : <[8, n, 10, 3, 1] x f16> -> <[8, 10*n, 3] x f16>
  %sums = graph.dot %rows, %w : <[8, 10*n, 3] x f16>, <[8, 3, 1] x f16> -> <[8, 10*n, 1] x f16>
  %y = graph.transpose %sums [1, 0, 2] : <[8, 10*n, 1] x f16> -> <[10*n, 8, 1] x f16>
  return %y : !graph.tensor<[10*n, 8, 1] x f16>
}

// CHECK-LABEL: @one_channel_and_few_filters
// CHECK-NOT: graph.dot
// CHECK: graph.reduce sum {{.*}} -> <[10, 7, 1] x f32>
func.func @one_channel_and_few_filters(%x: !graph.tensor<[12, 1] x f32>,
                                       %w: !graph.tensor<[3, 7] x f32>)
    -> !graph.tensor<[10, 7] x f32> {
  %windows = graph.unfold %x strides [1] dilations [1] before [0] after [0]
      : <[12, 1] x f32> -> <[10, 3, 1] x f32>
  %rows = graph.reshape %windows : <[10, 3, 1] x f32> -> <[10, 3] x f32>
  %y = graph.dot %rows, %w : <[10, 3] x f32>, <[3, 7] x f32> -> <[10, 7] x f32>
  return %y : !graph.tensor<[10, 7] x f32>
}

// CHECK-LABEL: @one_channel_and_many_filters
// CHECK: graph.dot
func.func @one_channel_and_many_filters(%x: !graph.tensor<[12, 1] x f32>,
                                        %w: !graph.tensor<[3, 8] x f32>)
    -> !graph.tensor<[10, 8] x f32> {
  %windows = graph.unfold %x strides [1] dilations [1] before [0] after [0]
      : <[12, 1] x f32> -> <[10, 3, 1] x f32>
  %rows = graph.reshape %windows : <[10, 3, 1] x f32> -> <[10, 3] x f32>
  %y = graph.dot %rows, %w : <[10, 3] x f32>, <[3, 8] x f32> -> <[10, 8] x f32>
  return %y : !graph.tensor<[10, 8] x f32>
}

// CHECK-LABEL: @groups_of_two
// CHECK: graph.dot
func.func @groups_of_two(%x: !graph.tensor<[4, 12, 2] x f16>, %w: !graph.tensor<[4, 6, 1] x f16>)
    -> !graph.tensor<[4, 10, 1] x f16> {
  %windows = graph.unfold %x strides [1] dilations [1] before [0] after [0]
      : <[4, 12, 2] x f16> -> <[4, 10, 3, 2] x f16>
  %rows = graph.reshape %windows : <[4, 10, 3, 2] x f16> -> <[4, 10, 6] x f16>
  %y = graph.dot %rows, %w : <[4, 10, 6] x f16>, <[4, 6, 1] x f16> -> <[4, 10, 1] x f16>
  return %y : !graph.tensor<[4, 10, 1] x f16>
}
