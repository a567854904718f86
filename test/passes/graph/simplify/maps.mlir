// RUN: warpsmith-opt %s --graph-simplify | FileCheck %s

!row = !graph.tensor<[n] x f16>

// CHECK-LABEL: func @splats_become_scalars
// CHECK-NEXT: graph.map(%[[X:.*]] = %arg0 : f16) -> <[n] x f16>
// CHECK-NEXT:   %[[SQUARE:.*]] = arith.mulf %[[X]], %[[X]]
// CHECK-NEXT:   %[[CUBE:.*]] = arith.mulf %[[SQUARE]], %[[X]]
// CHECK-NEXT:   graph.yield %[[CUBE]]
func.func @splats_become_scalars(%x: !row) -> !row {
  %three = graph.constant dense<3.0> : tensor<f16>
  %threes = graph.broadcast %three : <[] x f16> -> <[n] x f16>
  %y = graph.map(%a = %x : f16, %b = %threes : f16) -> <[n] x f16> {
    %power = math.powf %a, %b : f32
    graph.yield %power : f32
  }
  return %y : !row
}

// A product is never -0, which adding zero would make +0.
// CHECK-LABEL: func @an_all_true_mask_vanishes
// CHECK: graph.dot
// CHECK-NEXT: %[[SCORES:.*]] = graph.reshape
// CHECK-NEXT: %[[OTHER:.*]] = graph.map(%{{.*}} = %arg0 : f16)
// CHECK: return %[[SCORES]], %[[OTHER]]
func.func @an_all_true_mask_vanishes(%x: !row, %q: !graph.tensor<[1, 8] x f16>,
                                     %k: !graph.tensor<[8, n] x f16>) -> (!row, !row) {
  %true = graph.constant dense<true> : tensor<1xi1>
  %live = graph.broadcast %true : <[1] x i1> -> <[n] x i1>
  %bias = graph.map(%keep = %live : i1) -> <[n] x f16> {
    %zero = arith.constant 0.0 : f32
    %fill = arith.constant -65504.0 : f32
    %chosen = arith.select %keep, %zero, %fill : f32
    graph.yield %chosen : f32
  }
  %product = graph.dot %q, %k : <[1, 8] x f16>, <[8, n] x f16> -> <[1, n] x f16>
  %scores = graph.reshape %product : <[1, n] x f16> -> <[n] x f16>
  %y = graph.map(%a = %scores : f16, %b = %bias : f16) -> <[n] x f16> {
    %sum = arith.addf %a, %b : f32
    graph.yield %sum : f32
  }
  %z = graph.map(%a = %x : f16, %b = %bias : f16) -> <[n] x f16> {
    %sum = arith.addf %a, %b : f32
    graph.yield %sum : f32
  }
  return %y, %z : !row, !row
}

// CHECK-LABEL: func @casts_still_round
// CHECK: arith.truncf
// CHECK-NEXT: arith.extf
func.func @casts_still_round(%x: !row) -> !row {
  %y = graph.map(%a = %x : f16) -> <[n] x f16> {
    %narrow = arith.truncf %a : f32 to bf16
    %wide = arith.extf %narrow : bf16 to f32
    graph.yield %wide : f32
  }
  return %y : !row
}
