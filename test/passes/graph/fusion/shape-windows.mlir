// RUN: warpsmith-opt %s --graph-shape-windows --graph-form-kernels | FileCheck %s

// A tap that is whole panels stays as it is, and no kernel unfolds anything.
// CHECK-LABEL: @whole
// CHECK-NEXT: graph.matmul(%arg0, %arg1) over [16*n, 32] depth 192
// CHECK-SAME: a <0[0] by [1024, 1] window <64 of 64 [<16 by 64 taps 3 stride 1 dilation 1 pad 1, 1>]>>
func.func @whole(%x: !graph.tensor<[n, 16, 64] x f16>, %w: !graph.tensor<[192, 32] x f16>)
    -> !graph.tensor<[16*n, 32] x f16> {
  %windows = graph.unfold %x strides [1] dilations [1] before [1] after [1]
      : <[n, 16, 64] x f16> -> <[n, 16, 3, 64] x f16>
  %rows = graph.reshape %windows : <[n, 16, 3, 64] x f16> -> <[16*n, 192] x f16>
  %y = graph.dot %rows, %w : <[16*n, 192] x f16>, <[192, 32] x f16> -> <[16*n, 32] x f16>
  return %y : !graph.tensor<[16*n, 32] x f16>
}

// CHECK-LABEL: @empty_slots
// CHECK: graph.constant {{.*}} tensor<32x192xf16>
// CHECK-NEXT: graph.matmul(%arg0, {{.*}} depth 192 {{.*}} window <56 of 64 [
func.func @empty_slots(%x: !graph.tensor<[16, 56] x f16>) -> !graph.tensor<[16, 32] x f16> {
  %w = graph.constant dense<1.0> : tensor<168x32xf16>
  %windows = graph.unfold %x strides [1] dilations [1] before [1] after [1]
      : <[16, 56] x f16> -> <[16, 3, 56] x f16>
  %rows = graph.reshape %windows : <[16, 3, 56] x f16> -> <[16, 168] x f16>
  %y = graph.dot %rows, %w : <[16, 168] x f16>, <[168, 32] x f16> -> <[16, 32] x f16>
  return %y : !graph.tensor<[16, 32] x f16>
}

// Wider panels would straddle the lines of these pixels, and so save no requests.
// CHECK-LABEL: @straddling
// CHECK: graph.matmul(%arg0, %arg1) {{.*}} window <96 of 96 [
func.func @straddling(%x: !graph.tensor<[16, 96] x f16>, %w: !graph.tensor<[288, 96] x f16>)
    -> !graph.tensor<[16, 96] x f16> {
  %windows = graph.unfold %x strides [1] dilations [1] before [1] after [1]
      : <[16, 96] x f16> -> <[16, 3, 96] x f16>
  %rows = graph.reshape %windows : <[16, 3, 96] x f16> -> <[16, 288] x f16>
  %y = graph.dot %rows, %w : <[16, 288] x f16>, <[288, 96] x f16> -> <[16, 96] x f16>
  return %y : !graph.tensor<[16, 96] x f16>
}

// The padded copy has four channels, and its seven taps are one pixel that overlaps the next.
// CHECK-LABEL: @thin
// CHECK: %[[PADDED:.*]] = graph.rows(%arg0) {{.*}} -> !graph.tensor<[22, 1, 4] x f16>
// CHECK: graph.matmul(%[[PADDED]], {{.*}} window <28 of 32 [<8 by 8 taps 1 stride 1 dilation 1 pad 0, 0>]>
func.func @thin(%x: !graph.tensor<[16, 3] x f16>) -> !graph.tensor<[8, 32] x f16> {
  %w = graph.constant dense<1.0> : tensor<21x32xf16>
  %windows = graph.unfold %x strides [2] dilations [1] before [3] after [3]
      : <[16, 3] x f16> -> <[8, 7, 3] x f16>
  %rows = graph.reshape %windows : <[8, 7, 3] x f16> -> <[8, 21] x f16>
  %y = graph.dot %rows, %w : <[8, 21] x f16>, <[21, 32] x f16> -> <[8, 32] x f16>
  return %y : !graph.tensor<[8, 32] x f16>
}

// CHECK-LABEL: @narrow_groups
// CHECK-NOT: graph.rows
// CHECK: graph.matmul(%arg0, {{.*}} over [2, 16, 64] depth 192 a <0[64*i0] by [2048, 1] window <64 of 64 [
func.func @narrow_groups(%x: !graph.tensor<[16, 32, 4] x f16>) -> !graph.tensor<[32, 16, 4] x f16> {
  %w = graph.constant dense<1.0> : tensor<32x12x4xf16>
  %groups = graph.transpose %x [1, 0, 2] : <[16, 32, 4] x f16> -> <[32, 16, 4] x f16>
  %windows = graph.unfold %groups strides [1] dilations [1] before [1] after [1]
      : <[32, 16, 4] x f16> -> <[32, 16, 3, 4] x f16>
  %rows = graph.reshape %windows : <[32, 16, 3, 4] x f16> -> <[32, 16, 12] x f16>
  %y = graph.dot %rows, %w : <[32, 16, 12] x f16>, <[32, 12, 4] x f16> -> <[32, 16, 4] x f16>
  return %y : !graph.tensor<[32, 16, 4] x f16>
}
