// Products with groups that are refused.
// RUN: warpsmith-opt %s --verify-diagnostics

!x = !graph.tensor<[8, 8] x f16>
!g = !graph.tensor<[8] x i32>

func.func @batch(%x: !x, %g: !g) {
  // expected-error @below {{has groups, so it cannot have a batch, a window, a chain or moments}}
  %y = graph.matmul(%x, %x, %g) over [1, 8, 8] depth 8 a <0[0] by [8, 1]> b <1[0] by [1, 8]>
      groups <2 of 2 by 8> : (!x, !x, !g) -> !x {
  ^bb0(%sum: f32):
    graph.store %sum to 0[8*i0 + i1] : f32
  }
  return
}

func.func @no_groups(%x: !x, %g: !g) {
  // expected-error @below {{needs a positive count and stride of groups}}
  %y = graph.matmul(%x, %x, %g) over [8, 8] depth 8 a <0[0] by [8, 1]> b <1[0] by [1, 8]>
      groups <2 of 0 by 8> : (!x, !x, !g) -> !x {
  ^bb0(%sum: f32):
    graph.store %sum to 0[8*i0 + i1] : f32
  }
  return
}

func.func @floats(%x: !x, %g: !g) {
  // expected-error @below {{needs its groups and runs in vectors of i32}}
  %y = graph.matmul(%x, %x, %g) over [8, 8] depth 8 a <0[0] by [8, 1]> b <1[0] by [1, 8]>
      groups <1 of 2 by 8> : (!x, !x, !g) -> !x {
  ^bb0(%sum: f32):
    graph.store %sum to 0[8*i0 + i1] : f32
  }
  return
}

func.func @missing_runs(%x: !x, %g: !g) {
  // expected-error @below {{needs its groups and runs in vectors of i32}}
  %y = graph.matmul(%x, %x, %g) over [8, 8] depth 8 a <0[0] by [8, 1]> b <1[0] by [1, 8]>
      groups <2 of 2 by 8 runs <3 of at most 16>> : (!x, !x, !g) -> !x {
  ^bb0(%sum: f32):
    graph.store %sum to 0[8*i0 + i1] : f32
  }
  return
}

func.func @rows(%x: !x, %g: !g) {
  // expected-error @below {{needs a group for each of its 4 rows}}
  %y = graph.matmul(%x, %x, %g) over [4, 8] depth 8 a <0[0] by [8, 1]> b <1[0] by [1, 8]>
      groups <2 of 2 by 8> : (!x, !x, !g) -> !x {
  ^bb0(%sum: f32):
    graph.store %sum to 0[8*i0 + i1] : f32
  }
  return
}

func.func @empty_runs(%x: !x, %g: !g) {
  // expected-error @below {{cannot have runs of at most 0 rows}}
  %y = graph.matmul(%x, %x, %g) over [8, 8] depth 8 a <0[0] by [8, 1]> b <1[0] by [1, 8]>
      groups <2 of 2 by 8 runs <2 of at most 0>> : (!x, !x, !g) -> !x {
  ^bb0(%sum: f32):
    graph.store %sum to 0[8*i0 + i1] : f32
  }
  return
}

func.func @float_sources(%x: !x, %g: !g) {
  // expected-error @below {{needs an i32 source for each of its rows}}
  %y = graph.matmul(%x, %x, %g) over [8, 8] depth 8 a <0[0] by [8, 1]> b <1[0] by [1, 8]>
      groups <2 of 2 by 8 sources 1> : (!x, !x, !g) -> !x {
  ^bb0(%sum: f32):
    graph.store %sum to 0[8*i0 + i1] : f32
  }
  return
}

func.func @gathered_columns(%x: !x, %g: !g) {
  // expected-error @below {{gathers only contiguous rows of f16, bf16 or f32, at a fixed pitch}}
  %y = graph.matmul(%x, %x, %g) over [8, 8] depth 8 a <0[0] by [1, 8]> b <1[0] by [1, 8]>
      groups <2 of 2 by 8 sources 2> : (!x, !x, !g) -> !x {
  ^bb0(%sum: f32):
    graph.store %sum to 0[8*i0 + i1] : f32
  }
  return
}
