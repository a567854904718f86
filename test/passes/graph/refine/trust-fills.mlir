// RUN: warpsmith-opt %s --graph-resolve-masks=trust-fills | FileCheck %s
// RUN: warpsmith-opt %s --graph-resolve-masks | FileCheck %s --check-prefix=PLAIN

// The window spares the last key. The other edge does not, and so stays in the region.

// CHECK: graph.attention{{.*}} where [-past + i1 + 19]{{ }}
// CHECK: arith.select
// PLAIN-NOT: where
!x = !graph.tensor<[past + 1, 8] x f16>
!y = !graph.tensor<[1, 8] x f16>
func.func @window(%x: !x) -> !y {
  %y = graph.attention(%x) over [1, 8] keys past + 1 depth 8 q <0[0] by [8, 1]>
      k <0[0] by [8, 1]> v <0[0] by [8, 1]> scale 1.0 : (!x) -> !y score {
  ^bb0(%score: f32):
    %key = graph.index [i1]
    %oldest = graph.index [past - 19]
    %limit = graph.index [99]
    %recent = arith.cmpi sge, %key, %oldest : i64
    %early = arith.cmpi sle, %key, %limit : i64
    %both = arith.andi %recent, %early : i1
    %zero = arith.constant 0.0 : f32
    %fill = arith.constant -65504.0 : f32
    %mask = arith.select %both, %zero, %fill : f32
    %masked = arith.addf %score, %mask : f32
    graph.yield %masked : f32
  } then {
  ^bb0(%e: f32):
    graph.store %e to 0[i1] : f32
  }
  return %y : !y
}
