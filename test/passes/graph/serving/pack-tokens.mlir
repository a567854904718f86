// runtime/python/packing_test.py runs packed models, and has the refusals.

// RUN: warpsmith-opt %s --graph-pack-tokens=mask=mask | FileCheck %s

!rows = !graph.tensor<[b, s, 8] x f32>
!first = !graph.tensor<[b, 1, 8] x f32>

// CHECK-LABEL: @first_position
// CHECK-SAME: {graph.name = "$starts"}{{.*}}{graph.name = "$owners"}
// CHECK: graph.read {{.*}} as "tokens" at_most b*s
// CHECK: graph.gather {{.*}} -> <[1, 1, 1, tokens, 8] x f32>
// CHECK-NOT: graph.dot
// CHECK: graph.dot {{.*}} -> <[tokens, 8] x f32>
// CHECK-NOT: graph.dot
// CHECK: graph.gather {{.*}} : <[1, tokens, 8] x f32> -> <[b, s, 8] x f32>
func.func @first_position(%x: !rows, %w: !graph.tensor<[8, 8] x f32>,
                          %mask: !graph.tensor<[b, s] x i1> {graph.name = "mask"}) -> !first
    attributes {graph.ranges = {b = array<i64: 1, 8>, s = array<i64: 1, 64>}} {
  %flat = graph.reshape %x : !rows -> <[b*s, 8] x f32>
  %y = graph.dot %flat, %w : <[b*s, 8] x f32>, <[8, 8] x f32> -> <[b*s, 8] x f32>
  %all = graph.reshape %y : <[b*s, 8] x f32> -> !rows
  %first = graph.slice %all from [0, 0, 0] by [1, 1, 1] : !rows -> !first
  return %first : !first
}
