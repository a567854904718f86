// RUN: warpsmith-opt %s --graph-find-sequences | FileCheck %s

!x = !graph.tensor<[n, 8] x f16>
!starts = !graph.tensor<[b + 1] x i32>
!owners = !graph.tensor<[n] x i32>

// CHECK-LABEL: @apart
// CHECK-NOT: $starts
// CHECK-NEXT: graph.attention(%arg0, %arg1, %arg2){{.*}} sequences <starts 1 owners 2>
// CHECK-NOT: arith.select
func.func @apart(%x: !x, %starts: !starts, %owners: !owners)
    -> (!x, !starts {graph.name = "$starts"}, !owners {graph.name = "$owners"}) {
  %y = graph.attention(%x, %owners) over [n, 8] keys n depth 8 q <0[0] by [8, 1]>
      k <0[0] by [8, 1]> v <0[0] by [8, 1]> scale 1.0 : (!x, !owners) -> !x score {
  ^bb0(%score: f32):
    %ofQuery = graph.load 1[i0] : i32
    %ofKey = graph.load 1[i1] : i32
    %same = arith.cmpi eq, %ofQuery, %ofKey : i32
    %never = arith.constant 0xFF800000 : f32
    %masked = arith.select %same, %score, %never : f32
    graph.yield %masked : f32
  } then {
  ^bb0(%e: f32):
    graph.store %e to 0[8*i0 + i1] : f32
  }
  return %y, %starts, %owners : !x, !starts, !owners
}
