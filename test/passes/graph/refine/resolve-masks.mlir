// fusion/find_attention_test.py has the masks as exporters spell them.

// RUN: warpsmith-opt %s --graph-resolve-masks | FileCheck %s

!x = !graph.tensor<[2, 512, 16] x f16>
!mask = !graph.tensor<[512] x i1>

// CHECK-LABEL: @causal
// CHECK-NEXT: graph.attention{{.*}} where [i1 - i2]
// CHECK-NOT: graph.yield
func.func @causal(%x: !x) -> !x {
  %y = graph.attention(%x) over [2, 512, 16] keys 512 depth 16 q <0[8192*i0] by [16, 1]>
      k <0[8192*i0] by [16, 1]> v <0[8192*i0] by [16, 1]> scale 1.0 : (!x) -> !x score {
  ^bb0(%s: f32):
    %query = graph.index [i1]
    %key = graph.index [i2]
    %seen = arith.cmpi sle, %key, %query : i64
    %never = arith.constant 0xFF800000 : f32
    %masked = arith.select %seen, %s, %never : f32
    graph.yield %masked : f32
  } then {
  ^bb0(%e: f32):
    graph.store %e to 0[8192*i0 + 16*i1 + i2] : f32
  }
  return %y : !x
}

// CHECK-LABEL: @padding
// CHECK-NEXT: %[[SPANS:.*]] = graph.rows(%arg1) over [512]
// CHECK: graph.attention(%arg0, %arg1, %[[SPANS]]){{.*}} spans <2[0]>
func.func @padding(%x: !x, %mask: !mask) -> !x {
  %y = graph.attention(%x, %mask) over [2, 512, 16] keys 512 depth 16 q <0[8192*i0] by [16, 1]>
      k <0[8192*i0] by [16, 1]> v <0[8192*i0] by [16, 1]> scale 1.0 : (!x, !mask) -> !x score {
  ^bb0(%s: f32):
    %seen = graph.load 1[i2] : i1
    %never = arith.constant 0xFF800000 : f32
    %masked = arith.select %seen, %s, %never : f32
    graph.yield %masked : f32
  } then {
  ^bb0(%e: f32):
    graph.store %e to 0[8192*i0 + 16*i1 + i2] : f32
  }
  return %y : !x
}

// CHECK-LABEL: @no_mask
// CHECK-NEXT: graph.attention{{.*}} scale 1.000000e+00 : (
// CHECK: math.tanh
func.func @no_mask(%x: !x) -> !x {
  %y = graph.attention(%x) over [2, 512, 16] keys 512 depth 16 q <0[8192*i0] by [16, 1]>
      k <0[8192*i0] by [16, 1]> v <0[8192*i0] by [16, 1]> scale 1.0 : (!x) -> !x score {
  ^bb0(%s: f32):
    %capped = math.tanh %s : f32
    graph.yield %capped : f32
  } then {
  ^bb0(%e: f32):
    graph.store %e to 0[8192*i0 + 16*i1 + i2] : f32
  }
  return %y : !x
}
