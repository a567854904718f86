// RUN: warpsmith-opt %s --graph-merge-gated | FileCheck %s

!x = !graph.tensor<[8, 8] x f16>

// CHECK-LABEL: @pair
// CHECK-NEXT: graph.gated(%arg0, %arg1, %arg2) {{.*}} gate <1[0] by [8, 1]> up <2[0] by [8, 1]>
// CHECK-NEXT: ^bb0(%[[GATE:.*]]: f32, %[[UP:.*]]: f32)
// CHECK-NEXT: arith.mulf %[[GATE]], %[[UP]]
func.func @pair(%x: !x, %wg: !x, %wu: !x) -> !x {
  %gate = graph.matmul(%x, %wg) over [8, 8] depth 8 a <0[0] by [8, 1]> b <1[0] by [8, 1]>
      : (!x, !x) -> !x {
  ^bb0(%sum: f32):
    graph.store %sum to 0[8*i0 + i1] : f32
  }
  %y = graph.fused_region(%x, %wu, %gate) over [8, 8] depth 8 a <0[0] by [8, 1]> b <1[0] by [8, 1]>
      : (!x, !x, !x) -> !x {
  ^bb0(%sum: f32):
    %g = graph.load 2[8*i0 + i1] : f32
    %r = arith.mulf %g, %sum : f32
    graph.store %r to 0[8*i0 + i1] : f32
  }
  return %y : !x
}

// CHECK-LABEL: @read_transposed
// CHECK-NOT: graph.gated
func.func @read_transposed(%x: !x, %wg: !x, %wu: !x) -> !x {
  %gate = graph.matmul(%x, %wg) over [8, 8] depth 8 a <0[0] by [8, 1]> b <1[0] by [8, 1]>
      : (!x, !x) -> !x {
  ^bb0(%sum: f32):
    graph.store %sum to 0[8*i0 + i1] : f32
  }
  %y = graph.fused_region(%x, %wu, %gate) over [8, 8] depth 8 a <0[0] by [8, 1]> b <1[0] by [8, 1]>
      : (!x, !x, !x) -> !x {
  ^bb0(%sum: f32):
    %g = graph.load 2[i0 + 8*i1] : f32
    %r = arith.mulf %g, %sum : f32
    graph.store %r to 0[8*i0 + i1] : f32
  }
  return %y : !x
}
