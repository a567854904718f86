// RUN: warpsmith-opt %s --graph-fuse --graph-pack-weights | FileCheck %s

!x = !graph.tensor<[seq, 2] x f32>
!y = !graph.tensor<[seq, 3] x f32>

// A pitch of 12 bytes becomes one of 16, with K contiguous. Two products share the one copy.
// CHECK-LABEL: @odd_pitch
// CHECK-NEXT: %[[W:.*]] = graph.constant "w.packed" dense<
// CHECK-SAME{LITERAL}: [[1.000000e+00, 4.000000e+00, 0.000000e+00, 0.000000e+00], [2.000000e+00, 5.000000e+00, 0.000000e+00, 0.000000e+00], [3.000000e+00, 6.000000e+00, 0.000000e+00, 0.000000e+00]]
// CHECK-NEXT: graph.matmul(%arg0, %[[W]]) {{.*}} b <1[0] by [1, 4]>
// CHECK: graph.matmul(%arg1, %[[W]]) {{.*}} b <1[0] by [1, 4]>
func.func @odd_pitch(%a: !x, %b: !x) -> (!y, !y) {
  %w = graph.constant "w" dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %y = graph.dot %a, %w : !x, <[2, 3] x f32> -> !y
  %z = graph.dot %b, %w : !x, <[2, 3] x f32> -> !y
  return %y, %z : !y, !y
}

// CHECK-LABEL: @aligned
// CHECK-NEXT: graph.constant "w" dense
// CHECK-NEXT: b <1[0] by [4, 1]>
func.func @aligned(%x: !x) -> !graph.tensor<[seq, 4] x f32> {
  %w = graph.constant "w" dense<[[1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]]> : tensor<2x4xf32>
  %y = graph.dot %x, %w : !x, <[2, 4] x f32> -> <[seq, 4] x f32>
  return %y : !graph.tensor<[seq, 4] x f32>
}

// Long lines are padded to whole cache lines: 136 elements of 4 bytes become 160.
// CHECK-LABEL: @straddling
// CHECK-NEXT: graph.constant "w.packed" {{.*}} : tensor<136x160xf32>
// CHECK-NEXT: b <1[0] by [1, 160]>
func.func @straddling(%x: !graph.tensor<[seq, 136] x f32>) -> !graph.tensor<[seq, 136] x f32> {
  %w = graph.constant "w" dense<2.0> : tensor<136x136xf32>
  %y = graph.dot %x, %w : <[seq, 136] x f32>, <[136, 136] x f32> -> <[seq, 136] x f32>
  return %y : !graph.tensor<[seq, 136] x f32>
}
