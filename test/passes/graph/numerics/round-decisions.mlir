// RUN: warpsmith-opt %s --split-input-file --graph-round-decisions | FileCheck %s

// The product is compared through a view, so it rounds. Its factor is rounded in any case.
// CHECK-LABEL: @through_views
// CHECK-NOT: graph.decides
// CHECK: %[[DOT:.*]] = graph.dot
// CHECK: %[[ROUNDED:.*]] = graph.map(%{{.*}} = %[[DOT]] : f16)
// CHECK-NEXT: arith.truncf {{.*}} {graph.decides} : f32 to f16
// CHECK: graph.reshape %[[ROUNDED]]
// CHECK: return %[[ROUNDED]]
func.func @through_views(%x: !graph.tensor<[2, 2] x f16>)
    -> (!graph.tensor<[2, 2] x f16>, !graph.tensor<[4] x i32>) {
  %square = graph.map(%a = %x : f16) -> <[2, 2] x f16> {
    %r = arith.mulf %a, %a : f32
    graph.yield %r : f32
  }
  %product = graph.dot %square, %square : <[2, 2] x f16>, <[2, 2] x f16> -> <[2, 2] x f16>
  %flat = graph.reshape %product : <[2, 2] x f16> -> <[4] x f16>
  %whole = graph.map(%a = %flat : f16) -> <[4] x i32> {
    %r = arith.fptosi %a : f32 to i32
    graph.yield %r : i32
  }
  return %product, %whole : !graph.tensor<[2, 2] x f16>, !graph.tensor<[4] x i32>
}

// -----

// What a deciding tensor is computed from rounds too, as fusion could otherwise change it.
// CHECK-LABEL: @further_back
// CHECK: math.exp
// CHECK-NEXT: graph.decides
// CHECK: math.sin
// CHECK-NEXT: graph.decides
// CHECK: arith.addf
// CHECK-NEXT: graph.decides
func.func @further_back(%x: !graph.tensor<[4] x bf16>) -> !graph.tensor<[4] x bf16> {
  %shared = graph.map(%a = %x : bf16) -> <[4] x bf16> {
    %r = math.exp %a : f32
    graph.yield %r : f32
  }
  %single = graph.map(%a = %shared : bf16) -> <[4] x bf16> {
    %r = math.sin %a : f32
    graph.yield %r : f32
  }
  %sum = graph.map(%a = %shared : bf16, %b = %single : bf16) -> <[4] x bf16> {
    %r = arith.addf %a, %b : f32
    graph.yield %r : f32
  }
  %y = graph.map(%a = %sum : bf16) -> <[4] x bf16> {
    %r = math.floor %a : f32
    graph.yield %r : f32
  }
  return %y : !graph.tensor<[4] x bf16>
}

// -----

// Rounding makes no NaN.
// CHECK-LABEL: @nan_test
// CHECK-NOT: graph.decides
func.func @nan_test(%x: !graph.tensor<[4] x f16>) -> !graph.tensor<[4] x i1> {
  %power = graph.map(%a = %x : f16) -> <[4] x f16> {
    %r = math.exp %a : f32
    graph.yield %r : f32
  }
  %y = graph.map(%a = %power : f16) -> <[4] x i1> {
    %r = arith.cmpf uno, %a, %a : f32
    graph.yield %r : i1
  }
  return %y : !graph.tensor<[4] x i1>
}

// -----

// Any shift gives the same log-sum-exp.
// CHECK-LABEL: @shift
// CHECK-NOT: graph.decides
func.func @shift(%x: !graph.tensor<[4] x f16>) -> !graph.tensor<[4] x f32> {
  %power = graph.map(%a = %x : f16) -> <[4] x f16> {
    %r = math.exp %a : f32
    graph.yield %r : f32
  }
  %y = graph.map(%a = %power : f16) -> <[4] x f32> {
    %zero = arith.constant 0.0 : f32
    %infinity = arith.constant 0x7F800000 : f32
    %size = math.absf %a : f32
    %finite = arith.cmpf olt, %size, %infinity : f32
    %r = arith.select %finite, %a, %zero : f32
    graph.yield %r : f32
  }
  return %y : !graph.tensor<[4] x f32>
}
