// RUN: warpsmith-opt %s --graph-gather-tokens | FileCheck %s

!x = !graph.tensor<[4, 64] x f16>
!a = !graph.tensor<[8, 64] x f16>
!w = !graph.tensor<[128, 64] x f16>
!list = !graph.tensor<[8] x i32>

// The op that makes the order stores the tokens in its place.
// CHECK-LABEL: @ordered
// CHECK: %[[LIST:.*]] = graph.rows(%arg3)
// CHECK: arith.divsi
// CHECK-NOT: graph.rows
// CHECK: graph.matmul(%arg0, %arg1, %arg2, %[[LIST]]) {{.*}} groups <2 of 2 by 64 sources 3>
func.func @ordered(%x: !x, %w: !w, %groups: !list, %given: !list) -> !a {
  %order = graph.rows(%given) over [8] : (!list) -> !list {
    %pair = graph.load 0[7 - i0] : i32
    graph.store %pair to 0[i0] : i32
  }
  %a = graph.rows(%order, %x) over [8, 64] : (!list, !x) -> !a {
    %pair = graph.load 0[i0] : i32
    %wide = arith.extsi %pair : i32 to i64
    %picks = arith.constant 2 : i64
    %token = arith.divsi %wide, %picks : i64
    %pitch = arith.constant 64 : i64
    %start = arith.muli %token, %pitch : i64
    %e = graph.load 1[i1] plus %start : f32
    graph.store %e to 0[64*i0 + i1] : f32
  }
  %y = graph.matmul(%a, %w, %groups) over [8, 64] depth 64 a <0[0] by [64, 1]> b <1[0] by [1, 64]>
      groups <2 of 2 by 64> : (!a, !w, !list) -> !a {
  ^bb0(%sum: f32):
    graph.store %sum to 0[64*i0 + i1] : f32
  }
  return %y : !a
}

// Without an order, the op that makes the groups gets a second result.
// CHECK-LABEL: @repeated
// CHECK: %[[BOTH:.*]]:2 = graph.rows(%arg2)
// CHECK: graph.index [floordiv(i0, 2)]
// CHECK-NOT: graph.rows
// CHECK: graph.matmul(%arg0, %arg1, %[[BOTH]]#0, %[[BOTH]]#1) {{.*}} sources 3>
func.func @repeated(%x: !x, %w: !w, %given: !list) -> !a {
  %groups = graph.rows(%given) over [8] : (!list) -> !list {
    %group = graph.load 0[i0] : i32
    graph.store %group to 0[i0] : i32
  }
  %a = graph.rows(%x) over [8, 64] : (!x) -> !a {
    %e = graph.load 0[64*floordiv(i0, 2) + i1] : f32
    graph.store %e to 0[64*i0 + i1] : f32
  }
  %y = graph.matmul(%a, %w, %groups) over [8, 64] depth 64 a <0[0] by [64, 1]> b <1[0] by [1, 64]>
      groups <2 of 2 by 64> : (!a, !w, !list) -> !a {
  ^bb0(%sum: f32):
    graph.store %sum to 0[64*i0 + i1] : f32
  }
  return %y : !a
}

// CHECK-LABEL: @more_than_a_copy
// CHECK: arith.negf
// CHECK: groups <2 of 2 by 64> :
func.func @more_than_a_copy(%x: !x, %w: !w, %given: !list) -> !a {
  %groups = graph.rows(%given) over [8] : (!list) -> !list {
    %group = graph.load 0[i0] : i32
    graph.store %group to 0[i0] : i32
  }
  %a = graph.rows(%x) over [8, 64] : (!x) -> !a {
    %e = graph.load 0[64*floordiv(i0, 2) + i1] : f32
    %less = arith.negf %e : f32
    graph.store %less to 0[64*i0 + i1] : f32
  }
  %y = graph.matmul(%a, %w, %groups) over [8, 64] depth 64 a <0[0] by [64, 1]> b <1[0] by [1, 64]>
      groups <2 of 2 by 64> : (!a, !w, !list) -> !a {
  ^bb0(%sum: f32):
    graph.store %sum to 0[64*i0 + i1] : f32
  }
  return %y : !a
}
