// Quantised products that are refused.
// RUN: warpsmith-opt %s --verify-diagnostics

!s = !graph.tensor<[16, 8] x f16>
!y = !graph.tensor<[8, 16] x f16>

func.func @unsigned(%a: !graph.tensor<[8, 64] x f16>, %b: !graph.tensor<[16, 64] x ui4>, %s: !s) {
  // expected-error @below {{is quantised, so it needs signed codes and no prologue}}
  %y = graph.matmul(%a, %b, %s) over [8, 16] depth 64 a <0[0] by [64, 1]> b <1[0] by [1, 64]>
      : (!graph.tensor<[8, 64] x f16>, !graph.tensor<[16, 64] x ui4>, !s) -> !y {
  ^bb0(%sum: f32):
    graph.store %sum to 0[16*i0 + i1] : f32
  }
  return
}

func.func @widths(%a: !graph.tensor<[8, 64] x f8E4M3FN>, %b: !graph.tensor<[16, 64] x f4E2M1FN>, %s: !s) {
  // expected-error @below {{cannot multiply codes of 'f8E4M3FN' and 'f4E2M1FN'}}
  %y = graph.matmul(%a, %b, %s) over [8, 16] depth 64 a <0[0] by [64, 1]> b <1[0] by [1, 64]>
      : (!graph.tensor<[8, 64] x f8E4M3FN>, !graph.tensor<[16, 64] x f4E2M1FN>, !s) -> !y {
  ^bb0(%sum: f32):
    graph.store %sum to 0[16*i0 + i1] : f32
  }
  return
}

func.func @size(%a: !graph.tensor<[8, 64] x f16>, %b: !graph.tensor<[16, 64] x i4>, %s: !s) {
  // expected-error @below {{a size that is a power of two from 16}}
  %y = graph.matmul(%a, %b, %s) over [8, 16] depth 64 a <0[0] by [64, 1]> b <1[0] by [1, 64]>
      blocks <8 scales [<2[0] by [1, 8]>]>
      : (!graph.tensor<[8, 64] x f16>, !graph.tensor<[16, 64] x i4>, !s) -> !y {
  ^bb0(%sum: f32):
    graph.store %sum to 0[16*i0 + i1] : f32
  }
  return
}

func.func @left(%a: !graph.tensor<[8, 64] x f8E4M3FN>, %b: !graph.tensor<[16, 64] x f8E4M3FN>, %s: !s) {
  // expected-error @below {{needs scales for A exactly if A is codes}}
  %y = graph.matmul(%a, %b, %s) over [8, 16] depth 64 a <0[0] by [64, 1]> b <1[0] by [1, 64]>
      blocks <32 scales [<2[0] by [1, 8]>]>
      : (!graph.tensor<[8, 64] x f8E4M3FN>, !graph.tensor<[16, 64] x f8E4M3FN>, !s) -> !y {
  ^bb0(%sum: f32):
    graph.store %sum to 0[16*i0 + i1] : f32
  }
  return
}

func.func @segments(%y: !y) {
  %z = graph.rows(%y) over [8, 16] : (!y) -> !y {
    %e = graph.load 0[16*i0 + i1] : f32
    // expected-error @below {{needs a product whose rows are whole segments, of a power of two}}
    %sum = graph.row_reduce sum %e every 8 : f32
    graph.store %sum to 0[16*i0 + i1] : f32
  }
  return
}
