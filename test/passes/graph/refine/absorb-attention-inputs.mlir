// RUN: warpsmith-opt %s --graph-absorb-attention-inputs | FileCheck %s --implicit-check-not=graph.scratch

!x = !graph.tensor<[seq, 16] x f16>
!w = !graph.tensor<[16, 16] x f16>

// Each element needs the column 8 away. The halves of the weights become the two right factors.
// CHECK-LABEL: @rotated
// CHECK: %[[Q:.*]] = graph.gated(%arg0, {{.*}}) over [seq, 8] depth 16
// CHECK-NEXT: ^bb0(%[[LOW:.*]]: f32, %[[HIGH:.*]]: f32)
// CHECK-NEXT: %[[FIRST:.*]] = arith.subf %[[LOW]], %[[HIGH]]
// CHECK-NEXT: graph.store %[[FIRST]] to 0[16*i0 + i1]
// CHECK-NEXT: %[[SECOND:.*]] = arith.subf %[[HIGH]], %[[LOW]]
// CHECK-NEXT: graph.store %[[SECOND]] to 0[16*i0 + i1 + 8]
// CHECK-NEXT: }
// CHECK-NEXT: graph.attention(%[[Q]])
func.func @rotated(%x: !x) -> !x {
  %w = graph.constant "w" dense<1.0> : tensor<16x16xf16> {graph.scratch}
  %p = graph.matmul(%x, %w) over [seq, 16] depth 16 a <0[0] by [16, 1]> b <1[0] by [16, 1]>
      : (!x, !w) -> !x {
  ^bb0(%sum: f32):
    graph.store %sum to 0[16*i0 + i1] : f32
  }
  %q = graph.rows(%p) over [seq, 2, 8] : (!x) -> !x {
    %own = graph.load 0[16*i0 + 8*i1 + i2] : f32
    %partner = graph.load 0[16*i0 + 8 - 8*i1 + i2] : f32
    %r = arith.subf %own, %partner : f32
    graph.store %r to 0[16*i0 + 8*i1 + i2] : f32
  }
  %y = graph.attention(%q) over [seq, 16] keys seq depth 16 q <0[0] by [16, 1]>
      k <0[0] by [16, 1]> v <0[0] by [16, 1]> scale 1.0 : (!x) -> !x {
  ^bb0(%e: f32):
    graph.store %e to 0[16*i0 + i1] : f32
  }
  return %y : !x
}

// Only constant weights can be rearranged.
// CHECK-LABEL: @weights_are_an_input
// CHECK-NEXT: graph.matmul
// CHECK: graph.rows
func.func @weights_are_an_input(%x: !x, %w: !w) -> !x {
  %p = graph.matmul(%x, %w) over [seq, 16] depth 16 a <0[0] by [16, 1]> b <1[0] by [16, 1]>
      : (!x, !w) -> !x {
  ^bb0(%sum: f32):
    graph.store %sum to 0[16*i0 + i1] : f32
  }
  %q = graph.rows(%p) over [seq, 2, 8] : (!x) -> !x {
    %partner = graph.load 0[16*i0 + 8 - 8*i1 + i2] : f32
    graph.store %partner to 0[16*i0 + 8*i1 + i2] : f32
  }
  %y = graph.attention(%q) over [seq, 16] keys seq depth 16 q <0[0] by [16, 1]>
      k <0[0] by [16, 1]> v <0[0] by [16, 1]> scale 1.0 : (!x) -> !x {
  ^bb0(%e: f32):
    graph.store %e to 0[16*i0 + i1] : f32
  }
  return %y : !x
}
