// RUN: warpsmith-opt %s --graph-sum-small-products | FileCheck %s --implicit-check-not=graph.dot

// CHECK-LABEL: @tiny
// CHECK: %[[TERMS:.*]] = graph.map({{.*}}) -> <[1024, 2, 4, 3] x f32>
// CHECK-NEXT: arith.mulf
// CHECK: graph.reduce sum %[[TERMS]] axis 3 {{.*}} -> <[1024, 2, 4, 1] x f16>
func.func @tiny(%a: !graph.tensor<[1024, 2, 3] x f16>, %b: !graph.tensor<[1024, 3, 4] x f16>)
    -> !graph.tensor<[1024, 2, 4] x f16> {
  %y = graph.dot %a, %b : <[1024, 2, 3] x f16>, <[1024, 3, 4] x f16> -> <[1024, 2, 4] x f16>
  return %y : !graph.tensor<[1024, 2, 4] x f16>
}

// CHECK-LABEL: @largest
// CHECK: graph.reduce sum
func.func @largest(%a: !graph.tensor<[n, 16, 16] x f16>, %b: !graph.tensor<[n, 16, 16] x f16>)
    -> !graph.tensor<[n, 16, 16] x f16> {
  %y = graph.dot %a, %b : <[n, 16, 16] x f16>, <[n, 16, 16] x f16> -> <[n, 16, 16] x f16>
  return %y : !graph.tensor<[n, 16, 16] x f16>
}

// CHECK-LABEL: @too_few
// CHECK-NEXT: graph.dot
func.func @too_few(%a: !graph.tensor<[1023, 2, 3] x f16>, %b: !graph.tensor<[1023, 3, 4] x f16>)
    -> !graph.tensor<[1023, 2, 4] x f16> {
  %y = graph.dot %a, %b : <[1023, 2, 3] x f16>, <[1023, 3, 4] x f16> -> <[1023, 2, 4] x f16>
  return %y : !graph.tensor<[1023, 2, 4] x f16>
}

// CHECK-LABEL: @too_wide
// CHECK-NEXT: graph.dot
func.func @too_wide(%a: !graph.tensor<[1024, 17, 2] x f16>, %b: !graph.tensor<[1024, 2, 16] x f16>)
    -> !graph.tensor<[1024, 17, 16] x f16> {
  %y = graph.dot %a, %b : <[1024, 17, 2] x f16>, <[1024, 2, 16] x f16> -> <[1024, 17, 16] x f16>
  return %y : !graph.tensor<[1024, 17, 16] x f16>
}

// CHECK-LABEL: @too_deep
// CHECK-NEXT: graph.dot
func.func @too_deep(%a: !graph.tensor<[1024, 16, 17] x f16>, %b: !graph.tensor<[1024, 17, 16] x f16>)
    -> !graph.tensor<[1024, 16, 16] x f16> {
  %y = graph.dot %a, %b : <[1024, 16, 17] x f16>, <[1024, 17, 16] x f16> -> <[1024, 16, 16] x f16>
  return %y : !graph.tensor<[1024, 16, 16] x f16>
}
