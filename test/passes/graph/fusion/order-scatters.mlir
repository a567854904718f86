// RUN: warpsmith-opt %s --graph-order-scatters | FileCheck %s --implicit-check-not=graph.scatter

!at = !graph.tensor<[64] x i64>

// CHECK-LABEL: @sum_finds_peaks_then_adds_integers
// CHECK: %[[PEAKS:.*]] = graph.scatter max {{.*}} -> <[16] x i32>
// CHECK: graph.gather %[[PEAKS]][%arg1 : i64]
// CHECK: graph.scatter sum {{.*}} -> <[16] x i64>
// CHECK: graph.map(%{{.*}} = %arg2 : f16,
// CHECK: arith.addf
func.func @sum_finds_peaks_then_adds_integers(%x: !graph.tensor<[64] x f16>, %at: !at, %old: !graph.tensor<[16] x f16>)
    -> !graph.tensor<[16] x f16> {
  %y = graph.scatter sum %x into %old[%at : i64] : <[64] x f16> -> <[16] x f16>
  return %y : !graph.tensor<[16] x f16>
}

// CHECK-LABEL: @double_takes_two_limbs
// CHECK: graph.scatter max {{.*}} -> <[16] x i64>
// CHECK-COUNT-2: graph.scatter sum {{.*}} -> <[16] x i64>
func.func @double_takes_two_limbs(%x: !graph.tensor<[64] x f64>, %at: !at, %old: !graph.tensor<[16] x f64>)
    -> !graph.tensor<[16] x f64> {
  %y = graph.scatter sum %x into %old[%at : i64] : <[64] x f64> -> <[16] x f64>
  return %y : !graph.tensor<[16] x f64>
}

// CHECK-LABEL: @product_counts_zeros_then_adds_logarithms
// CHECK: graph.scatter sum {{.*}} -> <[16] x i64>
// CHECK: math.log2
// CHECK: graph.scatter sum {{.*}} -> <[16] x i64>
// CHECK: math.exp2
func.func @product_counts_zeros_then_adds_logarithms(%x: !graph.tensor<[64] x f32>, %at: !at, %old: !graph.tensor<[16] x f32>)
    -> !graph.tensor<[16] x f32> {
  %y = graph.scatter prod %x into %old[%at : i64] : <[64] x f32> -> <[16] x f32>
  return %y : !graph.tensor<[16] x f32>
}

// CHECK-LABEL: @few_updates_keep_totals_for_owners
// CHECK: graph.scatter max {{.*}} -> <[1048576] x i32>
// CHECK: graph.scatter max {{.*}} -> <[64] x i32>
// CHECK: graph.scatter sum {{.*}} -> <[64] x i64>
// CHECK: graph.scatter %{{.*}} into %arg2[%arg1 : i64]
func.func @few_updates_keep_totals_for_owners(%x: !graph.tensor<[64] x f32>, %at: !at, %old: !graph.tensor<[1048576] x f32>)
    -> !graph.tensor<[1048576] x f32> {
  %y = graph.scatter sum %x into %old[%at : i64] : <[64] x f32> -> <[1048576] x f32>
  return %y : !graph.tensor<[1048576] x f32>
}

// CHECK-LABEL: @maximum_stays
// CHECK-NEXT: graph.scatter max %arg0 into %arg2
func.func @maximum_stays(%x: !graph.tensor<[64] x f32>, %at: !at, %old: !graph.tensor<[16] x f32>)
    -> !graph.tensor<[16] x f32> {
  %y = graph.scatter max %x into %old[%at : i64] : <[64] x f32> -> <[16] x f32>
  return %y : !graph.tensor<[16] x f32>
}

// CHECK-LABEL: @integer_sum_stays
// CHECK-NEXT: graph.scatter sum %arg0 into %arg2
func.func @integer_sum_stays(%x: !graph.tensor<[64] x i32>, %at: !at, %old: !graph.tensor<[16] x i32>)
    -> !graph.tensor<[16] x i32> {
  %y = graph.scatter sum %x into %old[%at : i64] : <[64] x i32> -> <[16] x i32>
  return %y : !graph.tensor<[16] x i32>
}
