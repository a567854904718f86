// RUN: warpsmith-opt %s --graph-form-kernels --graph-join-in-place | FileCheck %s

!x = !graph.tensor<[m, 16] x f16>
!w = !graph.tensor<[16, 16] x f16>

// The first part is also the second's factor, so it is stored twice.
// CHECK-LABEL: @products
// CHECK-NEXT: %[[FIRST:.*]]:2 = graph.matmul(%arg0, %arg1)
// CHECK: to 1[32*i0 + i1 + 16]
// CHECK: %[[BOTH:.*]] = graph.matmul(%[[FIRST]]#0, %arg1, %[[FIRST]]#1) {{.*}}graph.appends = array<i32: 2>
// CHECK: to 0[32*i0 + i1]
// CHECK-NOT: graph.rows
// CHECK: return %[[BOTH]]
func.func @products(%x: !x, %w: !w) -> !graph.tensor<[m, 32] x f16> {
  %a = graph.dot %x, %w : !x, !w -> !x
  %b = graph.dot %a, %w : !x, !w -> !x
  %y = graph.concat %b, %a axis 1 : <[m, 16] x f16>, <[m, 16] x f16> -> <[m, 32] x f16>
  return %y : !graph.tensor<[m, 32] x f16>
}

// CHECK-LABEL: @an_input_is_copied
// CHECK-NEXT: %[[PART:.*]] = graph.matmul
// CHECK: graph.rows(%arg0, %[[PART]]) {{.*}}graph.appends = array<i32: 1>
// CHECK-NEXT: graph.load 0
// CHECK-NEXT: graph.store {{.*}} where [i1, -i1 + 15]
func.func @an_input_is_copied(%x: !x, %w: !w) -> !graph.tensor<[m, 32] x f16> {
  %a = graph.dot %x, %w : !x, !w -> !x
  %y = graph.concat %x, %a axis 1 : <[m, 16] x f16>, <[m, 16] x f16> -> <[m, 32] x f16>
  return %y : !graph.tensor<[m, 32] x f16>
}
