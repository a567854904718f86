// RUN: warpsmith-opt %s --graph-fold-channel-scales | FileCheck %s

// CHECK-LABEL: @folded
// CHECK: graph.constant dense<[5.000000e-01, 2.500000e-01]> : tensor<2xf32>
// CHECK: graph.constant dense<[-5.000000e-01, -7.500000e-01]> : tensor<2xf32>
// CHECK: graph.map
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: arith.addf
// CHECK-NOT: graph.map
func.func @folded(%x: !graph.tensor<[n, 2] x f16>, %w: !graph.tensor<[2, 2] x f16>)
    -> (!graph.tensor<[n, 2] x f16>, !graph.tensor<[n, 3, 2] x f16>) {
  %windows = graph.unfold %x strides [1] dilations [1] before [1] after [1] : <[n, 2] x f16> -> <[n, 3, 2] x f16>
  %sums = graph.dot %x, %w : <[n, 2] x f16>, <[2, 2] x f16> -> <[n, 2] x f16>
  %vector = graph.constant dense<[2.0, 4.0]> : tensor<2xf16>
  %spread = graph.broadcast %vector : <[2] x f16> -> <[n, 2] x f16>
  %centred = graph.map(%a = %sums : f16, %b = %spread : f16) -> <[n, 2] x f16> {
    %one = arith.constant 1.0 : f32
    %less = arith.subf %a, %b : f32
    %more = arith.addf %one, %less : f32
    graph.yield %more : f32
  }
  %y = graph.map(%a = %centred : f16, %b = %spread : f16) -> <[n, 2] x f16> {
    %quotient = arith.divf %a, %b : f32
    graph.yield %quotient : f32
  }
  return %y, %windows : !graph.tensor<[n, 2] x f16>, !graph.tensor<[n, 3, 2] x f16>
}

// CHECK-LABEL: @exact_input
// CHECK: arith.divf
func.func @exact_input(%x: !graph.tensor<[n, 2] x f16>, %w: !graph.tensor<[2, 2] x f16>)
    -> (!graph.tensor<[n, 2] x f16>, !graph.tensor<[n, 3, 2] x f16>) {
  %windows = graph.unfold %x strides [1] dilations [1] before [1] after [1] : <[n, 2] x f16> -> <[n, 3, 2] x f16>
  %sums = graph.dot %x, %w : <[n, 2] x f16>, <[2, 2] x f16> -> <[n, 2] x f16>
  %vector = graph.constant dense<[2.0, 4.0]> : tensor<2xf16>
  %spread = graph.broadcast %vector : <[2] x f16> -> <[n, 2] x f16>
  %centred = graph.map(%a = %x : f16, %b = %spread : f16) -> <[n, 2] x f16> {
    %one = arith.constant 1.0 : f32
    %less = arith.subf %a, %b : f32
    %more = arith.addf %one, %less : f32
    graph.yield %more : f32
  }
  %y = graph.map(%a = %centred : f16, %b = %spread : f16) -> <[n, 2] x f16> {
    %quotient = arith.divf %a, %b : f32
    graph.yield %quotient : f32
  }
  return %y, %windows : !graph.tensor<[n, 2] x f16>, !graph.tensor<[n, 3, 2] x f16>
}

// CHECK-LABEL: @division_by_zero
// CHECK: arith.divf
func.func @division_by_zero(%x: !graph.tensor<[n, 2] x f16>, %w: !graph.tensor<[2, 2] x f16>)
    -> (!graph.tensor<[n, 2] x f16>, !graph.tensor<[n, 3, 2] x f16>) {
  %windows = graph.unfold %x strides [1] dilations [1] before [1] after [1] : <[n, 2] x f16> -> <[n, 3, 2] x f16>
  %sums = graph.dot %x, %w : <[n, 2] x f16>, <[2, 2] x f16> -> <[n, 2] x f16>
  %vector = graph.constant dense<[2.0, 0.0]> : tensor<2xf16>
  %spread = graph.broadcast %vector : <[2] x f16> -> <[n, 2] x f16>
  %centred = graph.map(%a = %sums : f16, %b = %spread : f16) -> <[n, 2] x f16> {
    %one = arith.constant 1.0 : f32
    %less = arith.subf %a, %b : f32
    %more = arith.addf %one, %less : f32
    graph.yield %more : f32
  }
  %y = graph.map(%a = %centred : f16, %b = %spread : f16) -> <[n, 2] x f16> {
    %quotient = arith.divf %a, %b : f32
    graph.yield %quotient : f32
  }
  return %y, %windows : !graph.tensor<[n, 2] x f16>, !graph.tensor<[n, 3, 2] x f16>
}
