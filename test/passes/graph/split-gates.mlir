// RUN: warpsmith-opt %s -split-input-file -graph-split-gates | FileCheck %s

// Each gate sums the terms of its own columns.
// CHECK-LABEL: @few
// CHECK: @step
// CHECK-NOT: graph.dot
// CHECK-DAG: graph.slice %arg1 from [0, 0]
// CHECK-DAG: graph.slice %arg1 from [0, 4]
// CHECK-DAG: graph.reduce sum {{.*}} : <[2, 4, 4] x f32>
// CHECK-DAG: graph.reduce sum {{.*}} : <[2, 4, 4] x f32>
// CHECK-NOT: graph.dot
!s = !graph.tensor<[2, 4] x f32>
!w = !graph.tensor<[4, 8] x f32>
!all = !graph.tensor<[5, 2, 4] x f32>
func.func @few(%h: !s, %w: !w) -> (!s, !all) {
  %y:2 = graph.loop @step(%h, %w) for "t" below 5 carried 1 : (!s, !w) -> (!s, !all)
  return %y#0, %y#1 : !s, !all
}
func.func private @step(%h: !s, %w: !w) -> (!s, !s) {
  %sums = graph.dot %h, %w : <[2, 4] x f32>, <[4, 8] x f32> -> <[2, 8] x f32>
  %a = graph.slice %sums from [0, 0] by [1, 1] : <[2, 8] x f32> -> <[2, 4] x f32>
  %b = graph.slice %sums from [0, 4] by [1, 1] : <[2, 8] x f32> -> <[2, 4] x f32>
  return %a, %b : !s, !s
}

// -----

// More samples share the weights that a product reads.
// CHECK-LABEL: @many
// CHECK: graph.dot
!s = !graph.tensor<[5, 4] x f32>
!w = !graph.tensor<[4, 4] x f32>
func.func @many(%h: !s, %w: !w) -> !s {
  %y = graph.loop @step(%h, %w) for "t" below 5 carried 1 : (!s, !w) -> !s
  return %y : !s
}
func.func private @step(%h: !s, %w: !w) -> !s {
  %next = graph.dot %h, %w : <[5, 4] x f32>, <[4, 4] x f32> -> <[5, 4] x f32>
  return %next : !s
}

// -----

// One round is a branch.
// CHECK-LABEL: @once
// CHECK: graph.dot
!s = !graph.tensor<[2, 4] x f32>
!w = !graph.tensor<[4, 4] x f32>
func.func @once(%h: !s, %w: !w) -> !s {
  %y = graph.loop @step(%h, %w) for "t" below 1 carried 1 : (!s, !w) -> !s
  return %y : !s
}
func.func private @step(%h: !s, %w: !w) -> !s {
  %next = graph.dot %h, %w : <[2, 4] x f32>, <[4, 4] x f32> -> <[2, 4] x f32>
  return %next : !s
}
