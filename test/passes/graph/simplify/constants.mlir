// RUN: warpsmith-opt %s --graph-simplify | FileCheck %s

// CHECK-LABEL: func @tables_fold
// CHECK-NEXT: graph.constant dense<[1.000000e+00, 2.000000e+00, 4.000000e+00]>
// CHECK-NEXT: return
func.func @tables_fold() -> !graph.tensor<[3] x f32> {
  %0 = graph.iota : <[3] x i64>
  %1 = graph.map(%i = %0 : i64) -> <[3] x f32> {
    %real = arith.sitofp %i : i64 to f32
    %power = math.exp2 %real : f32
    graph.yield %power : f32
  }
  return %1 : !graph.tensor<[3] x f32>
}

// CHECK-LABEL: func @masks_do_not
// CHECK-NEXT: graph.iota
// CHECK: arith.cmpi
func.func @masks_do_not() -> !graph.tensor<[8] x i1> {
  %0 = graph.iota : <[8] x i64>
  %1 = graph.map(%i = %0 : i64) -> <[8] x i1> {
    %three = arith.constant 3 : i64
    %early = arith.cmpi slt, %i, %three : i64
    graph.yield %early : i1
  }
  return %1 : !graph.tensor<[8] x i1>
}

// CHECK-LABEL: func @broadcasts_are_not_blown_up
// CHECK-NEXT: graph.constant dense<[1.000000e+00, 2.000000e+00]>
// CHECK-NEXT: graph.broadcast
func.func @broadcasts_are_not_blown_up() -> !graph.tensor<[4096, 2] x f32> {
  %0 = graph.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %1 = graph.broadcast %0 : <[2] x f32> -> <[4096, 2] x f32>
  %2 = graph.map(%a = %1 : f32) -> <[4096, 2] x f32> {
    %negated = arith.negf %a : f32
    graph.yield %negated : f32
  }
  return %2 : !graph.tensor<[4096, 2] x f32>
}

// CHECK-LABEL: func @a_head_size_folds_beside_a_symbol
// CHECK-NEXT: graph.constant dense<8.000000e+00> : tensor<1xf32>
// CHECK-NEXT: return
func.func @a_head_size_folds_beside_a_symbol() -> !graph.tensor<[1] x f32> {
  %0 = graph.extent seq : <[] x i64>
  %1 = graph.reshape %0 : <[] x i64> -> <[1] x i64>
  %2 = graph.constant dense<64> : tensor<1xi64>
  %shape = graph.concat %1, %2 axis 0 : <[1] x i64>, <[1] x i64> -> <[2] x i64>
  %last = graph.constant dense<-1> : tensor<1xi64>
  %size = graph.gather %shape[%last : i64] : <[2] x i64> -> <[1] x i64>
  %root = graph.map(%i = %size : i64) -> <[1] x f32> {
    %real = arith.sitofp %i : i64 to f32
    %result = math.sqrt %real : f32
    graph.yield %result : f32
  }
  return %root : !graph.tensor<[1] x f32>
}

// CHECK-LABEL: func @tied_weights_are_stored_once
// CHECK-NEXT: %[[W:.*]] = graph.constant "embedding"
// CHECK-NEXT: %[[T:.*]] = graph.transpose %[[W]] [1, 0]
// CHECK-NEXT: return %[[W]], %[[W]], %[[T]]
func.func @tied_weights_are_stored_once()
    -> (!graph.tensor<[2, 3] x f16>, !graph.tensor<[2, 3] x f16>, !graph.tensor<[3, 2] x f16>) {
  %0 = graph.constant "embedding" dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf16>
  %1 = graph.constant "copy" dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf16>
  %2 = graph.constant "head" dense<[[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]]> : tensor<3x2xf16>
  return %0, %1, %2 : !graph.tensor<[2, 3] x f16>, !graph.tensor<[2, 3] x f16>, !graph.tensor<[3, 2] x f16>
}

// CHECK-LABEL: func @a_stored_window_becomes_a_comparison
// CHECK-NOT: graph.constant
// CHECK: graph.map(%[[I:.*]] = %{{.*}} : i64, %[[J:.*]] = %{{.*}} : i64) -> <[1, 3, 3] x i1>
// CHECK-NEXT: arith.cmpi sle, %[[J]], %[[I]]
// CHECK-NEXT: %[[BACK:.*]] = arith.constant -1
// CHECK-NEXT: %[[EDGE:.*]] = arith.addi %[[I]], %[[BACK]]
// CHECK-NEXT: arith.cmpi sge, %[[J]], %[[EDGE]]
func.func @a_stored_window_becomes_a_comparison() -> !graph.tensor<[1, 3, 3] x i1> {
  %0 = graph.constant dense<[[[true, false, false], [true, true, false], [false, true, true]]]> : tensor<1x3x3xi1>
  return %0 : !graph.tensor<[1, 3, 3] x i1>
}
