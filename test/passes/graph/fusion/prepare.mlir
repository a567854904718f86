// RUN: warpsmith-opt %s --graph-prepare | FileCheck %s

!x = !graph.tensor<[8, 8] x f16>

// CHECK-LABEL: @scaled_factor
// CHECK-NEXT: %[[SUMS:.*]] = graph.dot %arg0, %arg0 {{.*}} -> <[8, 8] x f32>
// CHECK-NEXT: graph.map(%{{.*}} = %[[SUMS]] : f32)
func.func @scaled_factor(%x: !x) -> !x {
  %scaled = graph.map(%a = %x : f16) -> !x {
    %half = arith.constant 0.5 : f32
    %r = arith.mulf %a, %half : f32
    graph.yield %r : f32
  }
  %y = graph.dot %scaled, %x : !x, !x -> !x
  return %y : !x
}

// CHECK-LABEL: @outer_product
// CHECK-COUNT-2: graph.broadcast
// CHECK: arith.mulf
// CHECK-NOT: graph.dot
func.func @outer_product(%a: !graph.tensor<[8, 1] x f16>, %b: !graph.tensor<[1, 8] x f16>) -> !x {
  %y = graph.dot %a, %b : <[8, 1] x f16>, <[1, 8] x f16> -> !x
  return %y : !x
}

// CHECK-LABEL: @empty_rows
// CHECK-NEXT: graph.map()
// CHECK-NEXT: arith.constant 1.0
func.func @empty_rows(%x: !graph.tensor<[8, 0] x f16>) -> !graph.tensor<[8, 1] x f16> {
  %y = graph.reduce prod %x axis 1 : <[8, 0] x f16> -> <[8, 1] x f16>
  return %y : !graph.tensor<[8, 1] x f16>
}

// The product fills the first output itself. A repeated output and an input need copies.
// CHECK-LABEL: @outputs
// CHECK-NEXT: %[[Y:.*]] = graph.dot %arg0, %arg0
// CHECK-NEXT: %[[AGAIN:.*]] = graph.map(%{{.*}} = %[[Y]] : f16)
// CHECK: %[[X:.*]] = graph.map(%{{.*}} = %arg0 : f16)
// CHECK: return %[[Y]], %[[AGAIN]], %[[X]]
func.func @outputs(%x: !x) -> (!x, !x, !x) {
  %y = graph.dot %x, %x : !x, !x -> !x
  return %y, %y, %x : !x, !x, !x
}
