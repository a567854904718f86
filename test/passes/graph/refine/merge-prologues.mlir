// RUN: warpsmith-opt %s --graph-merge-prologues | FileCheck %s

!x = !graph.tensor<[8, 64] x f16>
!w = !graph.tensor<[64, 64] x f16>
!codes = !graph.tensor<[64, 64] x i8>

// The transposed load becomes the strides of A.
// CHECK-LABEL: @merged
// CHECK-NEXT: graph.fused_region(%arg0, %arg1) {{.*}} a <0[0] by [1, 8]> {{.*}} prologue {
// CHECK-NEXT: ^bb0(%[[A:.*]]: f32)
// CHECK-NEXT: math.absf %[[A]]
func.func @merged(%x: !x, %w: !w) -> !x {
  %size = graph.rows(%x) over [8, 64] : (!x) -> !x {
    %a = graph.load 0[i0 + 8*i1] : f32
    %r = math.absf %a : f32
    graph.store %r to 0[64*i0 + i1] : f32
  }
  %y = graph.matmul(%size, %w) over [8, 64] depth 64 a <0[0] by [64, 1]> b <1[0] by [64, 1]>
      : (!x, !w) -> !x {
  ^bb0(%sum: f32):
    graph.store %sum to 0[64*i0 + i1] : f32
  }
  return %y : !x
}

// reasons.mlir has the other cases that do not merge.
// CHECK-LABEL: @quantized
// CHECK-NEXT: graph.rows
// CHECK: graph.matmul
func.func @quantized(%x: !x, %w: !codes) -> !x {
  %size = graph.rows(%x) over [8, 64] : (!x) -> !x {
    %a = graph.load 0[64*i0 + i1] : f32
    %r = math.absf %a : f32
    graph.store %r to 0[64*i0 + i1] : f32
  }
  %y = graph.matmul(%size, %w) over [8, 64] depth 64 a <0[0] by [64, 1]> b <1[0] by [1, 64]>
      : (!x, !codes) -> !x {
  ^bb0(%sum: f32):
    graph.store %sum to 0[64*i0 + i1] : f32
  }
  return %y : !x
}
