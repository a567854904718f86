// RUN: warpsmith-opt %s --graph-simplify-domains | FileCheck %s

!x = !graph.tensor<[4, 16] x f16>

// CHECK-LABEL: @merged
// CHECK-NEXT: over [64]
// CHECK-NEXT: graph.load 0[i0]
func.func @merged(%x: !x) -> !x {
  %y = graph.rows(%x) over [4, 16] : (!x) -> !x {
    %a = graph.load 0[16*i0 + i1] : f32
    graph.store %a to 0[16*i0 + i1] : f32
  }
  return %y : !x
}

// CHECK-LABEL: @split
// CHECK-NEXT: over [4, 16]
// CHECK-NEXT: graph.load 0[i0]
func.func @split(%x: !x) -> !x {
  %y = graph.rows(%x) over [64] : (!x) -> !x {
    %a = graph.load 0[floordiv(i0, 16)] : f32
    graph.store %a to 0[i0] : f32
  }
  return %y : !x
}

// CHECK-LABEL: @rows_stay
// CHECK-NEXT: over [4, 16]
func.func @rows_stay(%x: !x) -> !x {
  %y = graph.rows(%x) over [4, 16] : (!x) -> !x {
    %a = graph.load 0[16*i0 + i1] : f32
    %sums = graph.row_scan %a : f32
    graph.store %sums to 0[16*i0 + i1] : f32
  }
  return %y : !x
}
