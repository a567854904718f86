// RUN: warpsmith-opt %s --split-input-file --graph-form-kernels --graph-align-factors \
// RUN:   | FileCheck %s --implicit-check-not=graph.rows

!a = !graph.tensor<[512, 1001] x f16>
!b = !graph.tensor<[1001, 512] x f16>
!y = !graph.tensor<[512, 512] x f16>

// CHECK-LABEL: @odd_pitch
// CHECK: %[[A:.*]] = graph.rows(%arg0) over [512, 1008]
// CHECK: graph.load 0[1001*i0 + i1] where [-i1 + 1000]
// CHECK: graph.matmul(%[[A]], %arg1) over [512, 512] depth 1001 a <0[0] by [1008, 1]> b <1[0] by [512, 1]>
func.func @odd_pitch(%a: !a, %b: !b) -> !y {
  %y = graph.dot %a, %b : !a, !b -> !y
  return %y : !y
}

// -----

!a = !graph.tensor<[1001, 501] x f16>
!y = !graph.tensor<[501, 501] x f16>

// One copy serves both factors, and keeps their orientation.
// CHECK-LABEL: @transposed
// CHECK: %[[A:.*]] = graph.rows(%arg0) over [1001, 504]
// CHECK: graph.matmul(%[[A]]) over [501, 501] depth 1001 a <0[0] by [1, 504]> b <0[0] by [504, 1]>
func.func @transposed(%a: !a) -> !y {
  %t = graph.transpose %a [1, 0] : !a -> <[501, 1001] x f16>
  %y = graph.dot %t, %a : <[501, 1001] x f16>, !a -> !y
  return %y : !y
}

// -----

!a = !graph.tensor<[16, 4096] x f16>
!b = !graph.tensor<[4096, 4097] x f16>
!y = !graph.tensor<[16, 4097] x f16>

// Each element of B is used only 16 times.
// CHECK-LABEL: @skinny
// CHECK: graph.matmul(%arg0, %arg1)
func.func @skinny(%a: !a, %b: !b) -> !y {
  %y = graph.dot %a, %b : !a, !b -> !y
  return %y : !y
}

// -----

!x = !graph.tensor<[8, 12] x f16>

// An attention always needs aligned rows, however small it is.
// CHECK-LABEL: @attention
// CHECK-NOT: graph.unaligned
// CHECK: %[[X:.*]] = graph.rows(%arg0) over [8, 16]
// CHECK: graph.attention(%[[X]]) {{.*}} q <0[0] by [16, 1]> k <0[0] by [16, 1]> v <0[0] by [16, 1]>
func.func @attention(%x: !x) -> !x attributes {graph.unaligned} {
  %y = graph.attention(%x) over [8, 12] keys 8 depth 12 q <0[0] by [12, 1]> k <0[0] by [12, 1]>
      v <0[0] by [12, 1]> scale 1.0 : (!x) -> !x {
  ^bb0(%e: f32):
    graph.store %e to 0[12*i0 + i1] : f32
  }
  return %y : !x
}
