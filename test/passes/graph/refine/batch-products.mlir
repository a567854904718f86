// RUN: warpsmith-opt %s --split-input-file --graph-form-kernels --graph-batch-products | FileCheck %s

!x = !graph.tensor<[2, 8] x f16>
!w = !graph.tensor<[8, 8] x f16>

// The fourth series is shorter, and stays.
// CHECK-LABEL: @layers
// CHECK: %[[A:.*]] = graph.constant "a0+a1+a2" {{.*}} tensor<24x8xf16>
// CHECK: %[[H:.*]] = graph.matmul(%arg0, %[[A]]) over [3, 2, 8] depth 8 a <0[0] by [8, 1]> b <1[64*i0] by [8, 1]>
// CHECK: graph.store %{{.*}} to 0[16*i0 + 8*i1 + i2]
// CHECK: %[[Y:.*]]:3 = graph.matmul(%[[H]], %{{.*}}) over [3, 2, 8] depth 8 a <0[16*i0] by [8, 1]> b <1[64*i0] by [8, 1]>
// CHECK: graph.store %{{.*}} to 1[8*i1 + i2] where [i0 - 1, -i0 + 1]
// CHECK: %[[Z:.*]] = graph.matmul(%arg0, %{{.*}}) over [2, 8]
// CHECK: return %[[Y]]#0, %[[Y]]#1, %[[Y]]#2, %[[Z]]
func.func @layers(%x: !x) -> (!x, !x, !x, !x) {
  %a0 = graph.constant "a0" dense<1.0> : tensor<8x8xf16>
  %a1 = graph.constant "a1" dense<2.0> : tensor<8x8xf16>
  %a2 = graph.constant "a2" dense<3.0> : tensor<8x8xf16>
  %a3 = graph.constant "a3" dense<4.0> : tensor<8x8xf16>
  %b0 = graph.constant "b0" dense<5.0> : tensor<8x8xf16>
  %b1 = graph.constant "b1" dense<6.0> : tensor<8x8xf16>
  %b2 = graph.constant "b2" dense<7.0> : tensor<8x8xf16>
  %h0 = graph.dot %x, %a0 : !x, !w -> !x
  %y0 = graph.dot %h0, %b0 : !x, !w -> !x
  %h1 = graph.dot %x, %a1 : !x, !w -> !x
  %y1 = graph.dot %h1, %b1 : !x, !w -> !x
  %h2 = graph.dot %x, %a2 : !x, !w -> !x
  %y2 = graph.dot %h2, %b2 : !x, !w -> !x
  %z = graph.dot %x, %a3 : !x, !w -> !x
  return %y0, %y1, %y2, %z : !x, !x, !x, !x
}

// -----

!x = !graph.tensor<[seq, 8] x f16>
!w = !graph.tensor<[8, 8] x f16>

// With many rows, launches count for little, and all results would be alive at once.
// CHECK-LABEL: @many_rows
// CHECK-COUNT-3: graph.matmul(%arg0, %{{.*}}) over [seq, 8]
func.func @many_rows(%x: !x) -> (!x, !x, !x) {
  %a0 = graph.constant dense<1.0> : tensor<8x8xf16>
  %a1 = graph.constant dense<2.0> : tensor<8x8xf16>
  %a2 = graph.constant dense<3.0> : tensor<8x8xf16>
  %y0 = graph.dot %x, %a0 : !x, !w -> !x
  %y1 = graph.dot %x, %a1 : !x, !w -> !x
  %y2 = graph.dot %x, %a2 : !x, !w -> !x
  return %y0, %y1, %y2 : !x, !x, !x
}
