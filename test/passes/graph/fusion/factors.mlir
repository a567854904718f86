// RUN: warpsmith-opt %s --split-input-file --graph-fuse | FileCheck %s --implicit-check-not=graph.rows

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

!x = !graph.tensor<[seq, 2] x f32>
!w = !graph.tensor<[2, 8] x f32>
!p = !graph.tensor<[seq, 8] x f32>
!y = !graph.tensor<[seq, seq] x f32>

// CHECK-LABEL: @siblings
// CHECK: graph.constant "q+k" {{.*}} tensor<2x16xf32>
// CHECK: %[[P:.*]] = graph.matmul(%arg0, %{{.*}}) over [seq, 16] depth 2
// CHECK: graph.matmul(%[[P]]) over [seq, seq] depth 8 a <0[0] by [16, 1]> b <0[8] by [1, 16]>
func.func @siblings(%x: !x) -> !y {
  %wq = graph.constant "q" dense<1.0> : tensor<2x8xf32>
  %wk = graph.constant "k" dense<2.0> : tensor<2x8xf32>
  %q = graph.dot %x, %wq : !x, !w -> !p
  %k = graph.dot %x, %wk : !x, !w -> !p
  %qs = graph.transpose %q [0, 1] : !p -> !p
  %kt = graph.transpose %k [1, 0] : !p -> <[8, seq] x f32>
  %y = graph.dot %qs, %kt : !p, <[8, seq] x f32> -> !y
  return %y : !y
}
