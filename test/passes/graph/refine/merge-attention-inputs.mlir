// RUN: warpsmith-opt %s --graph-merge-attention-inputs | FileCheck %s

!q = !graph.tensor<[8, 16] x f16>
!k = !graph.tensor<[32, 16] x f16>

// CHECK-LABEL: @pointwise
// CHECK-NEXT: %[[BOTH:.*]]:2 = graph.rows(%arg0, %arg1) over [32, 16]
// CHECK-NEXT: graph.load 0[i0 + 8*i1] where [-i0 + 7]
// CHECK-NEXT: graph.store %{{.*}} to 0[16*i0 + i1] where [-i0 + 7]
// CHECK-NEXT: graph.load 1[i0 + 32*i1] : f32
// CHECK: graph.attention(%[[BOTH]]#0, %[[BOTH]]#1)
func.func @pointwise(%a: !q, %b: !k) -> !q {
  %q = graph.rows(%a) over [8, 16] : (!q) -> !q {
    %x = graph.load 0[i0 + 8*i1] : f32
    graph.store %x to 0[16*i0 + i1] : f32
  }
  %k = graph.rows(%b) over [32, 16] : (!k) -> !k {
    %x = graph.load 0[i0 + 32*i1] : f32
    graph.store %x to 0[16*i0 + i1] : f32
  }
  %y = graph.attention(%q, %k) over [8, 16] keys 32 depth 16 q <0[0] by [16, 1]>
      k <1[0] by [16, 1]> v <1[0] by [16, 1]> scale 1.0 : (!q, !k) -> !q {
  ^bb0(%e: f32):
    graph.store %e to 0[16*i0 + i1] : f32
  }
  return %y : !q
}

// CHECK-LABEL: @scanned
// CHECK: graph.rows(%arg0) over [8, 16]
// CHECK: graph.rows(%arg1) over [32, 16]
func.func @scanned(%a: !q, %b: !k) -> !q {
  %q = graph.rows(%a) over [8, 16] : (!q) -> !q {
    %x = graph.load 0[16*i0 + i1] : f32
    %sums = graph.row_scan %x : f32
    graph.store %sums to 0[16*i0 + i1] : f32
  }
  %k = graph.rows(%b) over [32, 16] : (!k) -> !k {
    %x = graph.load 0[i0 + 32*i1] : f32
    graph.store %x to 0[16*i0 + i1] : f32
  }
  %y = graph.attention(%q, %k) over [8, 16] keys 32 depth 16 q <0[0] by [16, 1]>
      k <1[0] by [16, 1]> v <1[0] by [16, 1]> scale 1.0 : (!q, !k) -> !q {
  ^bb0(%e: f32):
    graph.store %e to 0[16*i0 + i1] : f32
  }
  return %y : !q
}
