// RUN: warpsmith-opt %s --graph-merge-segments | FileCheck %s
// RUN: sed 's/x i8>/x f16>/' %s | warpsmith-opt --graph-merge-segments | FileCheck %s --check-prefix=PLAIN

// PLAIN-NOT: every

!x = !graph.tensor<[8, 64] x f16>
!w = !graph.tensor<[64, 64] x i8>

// CHECK-LABEL: @blocks_of_32
// CHECK-NEXT: graph.fused_region
// CHECK-NEXT: ^bb0(%[[SUM:.*]]: f32)
// CHECK-NEXT: %[[PEAK:.*]] = graph.row_reduce max %[[SUM]] every 32
// CHECK-NEXT: graph.store %[[PEAK]] to 0[2*i0 + floordiv(i1, 32)] where [-i1 + 32*floordiv(i1, 32)]
// CHECK-NOT: graph.rows
func.func @blocks_of_32(%x: !x, %w: !w) -> !graph.tensor<[16] x f16> {
  %y = graph.matmul(%x, %w) over [8, 64] depth 64 a <0[0] by [64, 1]> b <1[0] by [1, 64]>
      : (!x, !w) -> !x {
  ^bb0(%sum: f32):
    graph.store %sum to 0[64*i0 + i1] : f32
  }
  %peaks = graph.rows(%y) over [16, 32] : (!x) -> !graph.tensor<[16] x f16> {
    %a = graph.load 0[32*i0 + i1] : f32
    %peak = graph.row_reduce max %a : f32
    graph.store %peak to 0[i0] : f32
  }
  return %peaks : !graph.tensor<[16] x f16>
}

// CHECK-LABEL: @too_short
// CHECK-NEXT: graph.matmul
// CHECK: graph.rows
func.func @too_short(%x: !x, %w: !w) -> !graph.tensor<[64] x f16> {
  %y = graph.matmul(%x, %w) over [8, 64] depth 64 a <0[0] by [64, 1]> b <1[0] by [1, 64]>
      : (!x, !w) -> !x {
  ^bb0(%sum: f32):
    graph.store %sum to 0[64*i0 + i1] : f32
  }
  %peaks = graph.rows(%y) over [64, 8] : (!x) -> !graph.tensor<[64] x f16> {
    %a = graph.load 0[8*i0 + i1] : f32
    %peak = graph.row_reduce max %a : f32
    graph.store %peak to 0[i0] : f32
  }
  return %peaks : !graph.tensor<[64] x f16>
}
