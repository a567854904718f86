// RUN: warpsmith-opt %s --graph-group-experts | FileCheck %s
// RUN: warpsmith-opt %s --graph-group-experts --graph-fuse | FileCheck %s --check-prefix=FUSED

!w = !graph.tensor<[8, 32, 64] x f16>

// CHECK-LABEL: @sorted
// CHECK: %[[SORT:.*]]:4 = graph.rows{{.*}}graph.sorts = #sym.dim<32>
// CHECK: graph.dot {{.*}} <[100, 64] x f16>, <[64, 256] x f16> -> <[100, 256] x f16>
// CHECK: graph.gather {{.*}} <[100, 8, 32] x f16> -> <[100, 32] x f16>
// FUSED-LABEL: @sorted
// FUSED-NOT: graph.sorts
// FUSED: graph.matmul{{.*}} over [100, 32] {{.*}} groups <2 of 8 by 32 runs <3 of at most 32> sources 4>
func.func @sorted(%x: !graph.tensor<[100, 64, 1] x f16>, %ids: !graph.tensor<[100, 1, 1] x i64>, %w: !w)
    -> !graph.tensor<[100, 32, 1] x f16> {
  %each = graph.broadcast %ids : <[100, 1, 1] x i64> -> <[100, 32, 64] x i64>
  %own = graph.gather %w[%each : i64, axis 1, axis 2] : <[8, 32, 64] x f16> -> <[100, 32, 64] x f16>
  %y = graph.dot %own, %x : <[100, 32, 64] x f16>, <[100, 64, 1] x f16> -> <[100, 32, 1] x f16>
  return %y : !graph.tensor<[100, 32, 1] x f16>
}

// CHECK-LABEL: @sum_of_few
// CHECK-NOT: graph.rows
// CHECK: graph.dot {{.*}} <[2, 64] x f16>, <[64, 256] x f16> -> <[2, 256] x f32>
// FUSED-LABEL: @sum_of_few
// FUSED: graph.matmul{{.*}} over [2, 32] {{.*}} groups <2 of 8 by 32>
func.func @sum_of_few(%x: !graph.tensor<[2, 1, 64] x f16>, %ids: !graph.tensor<[2, 1, 1] x i64>, %w: !w)
    -> !graph.tensor<[2, 32, 1] x f32> {
  %each = graph.broadcast %ids : <[2, 1, 1] x i64> -> <[2, 32, 64] x i64>
  %own = graph.gather %w[%each : i64, axis 1, axis 2] : <[8, 32, 64] x f16> -> <[2, 32, 64] x f16>
  %rows = graph.broadcast %x : <[2, 1, 64] x f16> -> <[2, 32, 64] x f16>
  %terms = graph.map(%a = %rows : f16, %b = %own : f16) -> <[2, 32, 64] x f32> {
    %term = arith.mulf %a, %b : f32
    graph.yield %term : f32
  }
  %y = graph.reduce sum %terms axis 2 : <[2, 32, 64] x f32> -> <[2, 32, 1] x f32>
  return %y : !graph.tensor<[2, 32, 1] x f32>
}

// CHECK-LABEL: @a_choice_for_each_column
// CHECK-NEXT: graph.broadcast
// CHECK-NEXT: graph.gather
// CHECK-NEXT: graph.dot
// FUSED-LABEL: @a_choice_for_each_column
// FUSED-NOT: groups
func.func @a_choice_for_each_column(%x: !graph.tensor<[100, 64, 1] x f16>,
                                    %ids: !graph.tensor<[100, 32, 1] x i64>, %w: !w)
    -> !graph.tensor<[100, 32, 1] x f16> {
  %each = graph.broadcast %ids : <[100, 32, 1] x i64> -> <[100, 32, 64] x i64>
  %own = graph.gather %w[%each : i64, axis 1, axis 2] : <[8, 32, 64] x f16> -> <[100, 32, 64] x f16>
  %y = graph.dot %own, %x : <[100, 32, 64] x f16>, <[100, 64, 1] x f16> -> <[100, 32, 1] x f16>
  return %y : !graph.tensor<[100, 32, 1] x f16>
}

// CHECK-LABEL: @tiny_in_f32
// CHECK-NEXT: graph.broadcast
// CHECK-NEXT: graph.gather
// CHECK-NEXT: graph.dot
// FUSED-LABEL: @tiny_in_f32
// FUSED-NOT: groups
func.func @tiny_in_f32(%x: !graph.tensor<[4, 64, 1] x f32>, %ids: !graph.tensor<[4, 1, 1] x i64>,
                       %w: !graph.tensor<[8, 32, 64] x f32>) -> !graph.tensor<[4, 32, 1] x f32> {
  %each = graph.broadcast %ids : <[4, 1, 1] x i64> -> <[4, 32, 64] x i64>
  %own = graph.gather %w[%each : i64, axis 1, axis 2] : <[8, 32, 64] x f32> -> <[4, 32, 64] x f32>
  %y = graph.dot %own, %x : <[4, 32, 64] x f32>, <[4, 64, 1] x f32> -> <[4, 32, 1] x f32>
  return %y : !graph.tensor<[4, 32, 1] x f32>
}
