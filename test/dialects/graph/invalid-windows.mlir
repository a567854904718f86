// Windows and chains that are refused.
// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) -> !x {
  // expected-error @+1 {{needs a column of A for each slot of each tap of its window}}
  %y = graph.matmul(%x) over [8, 8] depth 8
      a <0[0] by [64, 1] window <8 of 8 [<8 by 8 taps 3 stride 1 dilation 1 pad 1, 1>]>>
      b <0[0] by [8, 1]> : (!x) -> !x {
  ^bb0(%sum: f32):
    graph.store %sum to 0[8*i0 + i1] : f32
  }
  return %y : !x
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) -> !x {
  // expected-error @+1 {{may have a window only on a product's left factor}}
  %y = graph.matmul(%x) over [8, 8] depth 8 a <0[0] by [8, 1]>
      b <0[0] by [64, 1] window <8 of 8 [<8 by 8 taps 1 stride 1 dilation 1 pad 0, 0>]>>
      : (!x) -> !x {
  ^bb0(%sum: f32):
    graph.store %sum to 0[8*i0 + i1] : f32
  }
  return %y : !x
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) -> !x {
  // expected-error @+1 {{needs a prologue, factors of 16 bits and a fixed depth for its chain}}
  %y = graph.fused_region(%x) over [8, 8] depth 8 a <0[0] by [8, 1]>
      chain <depth 8 b <0[0] by [8, 1]>> b <0[0] by [8, 1]> : (!x) -> !x {
  ^bb0(%sum: f32):
    graph.store %sum to 0[8*i0 + i1] : f32
  }
  return %y : !x
}
