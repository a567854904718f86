// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics

!x = !graph.tensor<[128, 128] x f16>
func.func @f(%x: !x) {
  %y:2 = graph.matmul(%x) over [128, 128] depth 128 a <0[0] by [128, 1]> b <0[0] by [128, 1]>
      : (!x) -> (!x, !graph.tensor<[2, 128] x f32>) {
  ^bb0(%sum: f32):
    graph.store %sum to 0[128*i0 + i1] : f32
    // expected-error @below {{can store only moment 1 or 2}}
    graph.store %sum to 1[128*floordiv(i0, 64) + i1] moment 3 : f32
  }
  return
}

// -----

!x = !graph.tensor<[128, 128] x f16>
func.func @f(%x: !x) {
  %y:2 = graph.matmul(%x) over [128, 128] depth 128 a <0[0] by [128, 1]> b <0[0] by [128, 1]>
      : (!x) -> (!x, !graph.tensor<[2, 128] x f32>) {
  ^bb0(%sum: f32):
    graph.store %sum to 0[i0 + 128*i1] : f32
    // expected-error @below {{needs a product that has stored the same value, in contiguous rows}}
    graph.store %sum to 1[128*floordiv(i0, 64) + i1] moment 1 : f32
  }
  return
}

// -----

!x = !graph.tensor<[128, 128] x f16>
func.func @f(%x: !x) {
  %y:2 = graph.matmul(%x) over [128, 128] depth 128 a <0[0] by [128, 1]> b <0[0] by [128, 1]>
      : (!x) -> (!x, !graph.tensor<[2, 128] x f32>) {
  ^bb0(%sum: f32):
    graph.store %sum to 0[128*i0 + i1] : f32
    // expected-error @below {{needs one offset for all rows of a piece}}
    graph.store %sum to 1[128*floordiv(i0, 32) + i1] moment 2 : f32
  }
  return
}
