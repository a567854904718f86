// RUN: warpsmith-opt %s --graph-merge-siblings | FileCheck %s --implicit-check-not=graph.scratch
// RUN: warpsmith-opt %s --graph-merge-siblings=scratch | FileCheck %s --check-prefix=SCRATCH
// RUN: warpsmith-opt %s --graph-fuse | FileCheck %s --check-prefix=FUSED --implicit-check-not=graph.scratch

!x = !graph.tensor<[seq, 2] x f32>
!w = !graph.tensor<[2, 8] x f32>
!p = !graph.tensor<[seq, 8] x f32>
!y = !graph.tensor<[seq, seq] x f32>

// CHECK-LABEL: @siblings
// CHECK-NEXT: %[[W:.*]] = graph.constant "q+k" {{.*}} tensor<2x16xf32>
// CHECK-NEXT: %[[P:.*]] = graph.dot %arg0, %[[W]]
// CHECK: graph.slice %[[P]] from [0, 0]
// CHECK: graph.slice %[[P]] from [0, 8]
// SCRATCH: graph.constant "q+k" {{.*}} {graph.scratch}
// FUSED: %[[P:.*]] = graph.matmul(%arg0, %{{.*}}) over [seq, 16] depth 2
// FUSED: graph.matmul(%[[P]]) over [seq, seq] depth 8 a <0[0] by [16, 1]> b <0[8] by [1, 16]>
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

// Something other than a view reads Q. A mark in the input is never trusted.
// CHECK-LABEL: @not_only_viewed
// CHECK-NEXT: graph.constant "q" dense
// CHECK-NEXT: graph.constant "k" dense
// SCRATCH-LABEL: @not_only_viewed
// SCRATCH-NOT: graph.scratch
func.func @not_only_viewed(%x: !x) -> !y {
  %wq = graph.constant "q" dense<1.0> : tensor<2x8xf32> {graph.scratch}
  %wk = graph.constant "k" dense<2.0> : tensor<2x8xf32>
  %q = graph.dot %x, %wq : !x, !w -> !p
  %k = graph.dot %x, %wk : !x, !w -> !p
  %kt = graph.transpose %k [1, 0] : !p -> <[8, seq] x f32>
  %y = graph.dot %q, %kt : !p, <[8, seq] x f32> -> !y
  return %y : !y
}

!h = !graph.tensor<[1, seq, 8] x f32>

// As in Whisper, only Q has a bias, and is scaled on its way to a batch of products.
// SCRATCH-LABEL: @scaled_and_unbiased
// CHECK-LABEL: @scaled_and_unbiased
// CHECK: graph.constant "q+k"
// CHECK: graph.constant "bias" dense<[3.0{{.*}}, 0.000000e+00]> : tensor<16xf32>
// CHECK-NOT: graph.dot %arg0
func.func @scaled_and_unbiased(%x: !x) -> !graph.tensor<[1, seq, seq] x f32> {
  %wq = graph.constant "q" dense<1.0> : tensor<2x8xf32>
  %wk = graph.constant "k" dense<2.0> : tensor<2x8xf32>
  %bias = graph.constant "bias" dense<3.0> : tensor<8xf32>
  %q = graph.dot %x, %wq : !x, !w -> !p
  %k = graph.dot %x, %wk : !x, !w -> !p
  %rows = graph.broadcast %bias : <[8] x f32> -> !p
  %biased = graph.map(%a = %q : f32, %b = %rows : f32) -> !p {
    %sum = arith.addf %a, %b : f32
    graph.yield %sum : f32
  }
  %scaled = graph.map(%a = %biased : f32) -> !p {
    %half = arith.constant 0.5 : f32
    %product = arith.mulf %a, %half : f32
    graph.yield %product : f32
  }
  %qh = graph.reshape %scaled : !p -> !h
  %kh = graph.reshape %k : !p -> !h
  %kt = graph.transpose %kh [0, 2, 1] : !h -> <[1, 8, seq] x f32>
  %y = graph.dot %qh, %kt : !h, <[1, 8, seq] x f32> -> <[1, seq, seq] x f32>
  return %y : !graph.tensor<[1, seq, seq] x f32>
}
