// RUN: warpsmith-opt %s -split-input-file -graph-form-recurrences | FileCheck %s

// The state that is multiplied comes first, and the weights last.
// CHECK-LABEL: @gated
// CHECK: %[[W:.*]] = graph.transpose %arg2
// CHECK: %[[R:.*]]:3 = graph.recurrence(%arg1, %arg0, %[[W]]) over [5, 2, 4] carried 2
// CHECK-NEXT: ^bb0(%[[A:.*]]: f32, %[[B:.*]]: f32):
// CHECK: graph.store %[[A]] to 1[4*i1 + i2]
// CHECK: %[[C:.*]] = graph.load 1[4*i1 + i2]
// CHECK: %[[H:.*]] = arith.mulf %[[B]], %[[C]]
// CHECK: graph.store %[[H]] to 0[4*i1 + i2]
// CHECK: graph.store %[[H]] to 2[8*i0 + 4*i1 + i2]
// CHECK: return %[[R]]#1, %[[R]]#2
// CHECK-NOT: @step
!s = !graph.tensor<[2, 4] x f32>
!w = !graph.tensor<[4, 8] x f32>
!all = !graph.tensor<[5, 2, 4] x f32>
func.func @gated(%c: !s, %h: !s, %w: !w) -> (!s, !all) {
  %y:3 = graph.loop @step(%c, %h, %w) for "t" below 5 carried 2 : (!s, !s, !w) -> (!s, !s, !all)
  return %y#0, %y#2 : !s, !all
}
func.func private @step(%c: !s, %h: !s, %w: !w) -> (!s, !s, !s) {
  %sums = graph.dot %h, %w : <[2, 4] x f32>, <[4, 8] x f32> -> <[2, 8] x f32>
  %a = graph.slice %sums from [0, 0] by [1, 1] : <[2, 8] x f32> -> <[2, 4] x f32>
  %b = graph.slice %sums from [0, 4] by [1, 1] : <[2, 8] x f32> -> <[2, 4] x f32>
  %next = graph.map(%p = %b : f32, %q = %c : f32) -> <[2, 4] x f32> {
    %r = arith.mulf %p, %q : f32
    graph.yield %r : f32
  }
  return %a, %next, %next : !s, !s, !s
}

// -----

// A point needs another's state.
// CHECK-LABEL: @transposed
// CHECK: graph.loop
!s = !graph.tensor<[4, 4] x f32>
func.func @transposed(%h: !s) -> !s {
  %y = graph.loop @step(%h) for "t" below 5 carried 1 : (!s) -> !s
  return %y : !s
}
func.func private @step(%h: !s) -> !s {
  %next = graph.transpose %h [1, 0] : <[4, 4] x f32> -> <[4, 4] x f32>
  return %next : !s
}

// -----

// The weights change from round to round.
// CHECK-LABEL: @changing
// CHECK: graph.loop
!s = !graph.tensor<[4, 4] x f32>
!w = !graph.tensor<[8, 4] x f32>
func.func @changing(%h: !s, %w: !w) -> !s {
  %y = graph.loop @step(%h, %w) for "t" below 5 carried 1 : (!s, !w) -> !s
  return %y : !s
}
func.func private @step(%h: !s, %w: !w) -> !s {
  %own = graph.slice %w from [t, 0] by [1, 1] : <[8, 4] x f32> -> <[4, 4] x f32>
  %next = graph.dot %h, %own : <[4, 4] x f32>, <[4, 4] x f32> -> <[4, 4] x f32>
  return %next : !s
}

// -----

// The host must check the later rounds.
// CHECK-LABEL: @checked
// CHECK: graph.loop
!s = !graph.tensor<[4] x f32>
func.func @checked(%h: !s) -> !s {
  %y = graph.loop @step(%h) for "t" below 5 carried 1 : (!s) -> !s
  return %y : !s
}
func.func private @step(%h: !s) -> !s
    attributes {graph.requires = [#graph.require<t at_most 3, "the table has four rows">]} {
  return %h : !s
}
