// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  // expected-error @below {{needs head sizes from 1 to 256, not 257}}
  %y = graph.attention(%x) over [8, 8] keys 8 depth 257 q <0[0] by [8, 1]> k <0[0] by [8, 1]>
      v <0[0] by [8, 1]> scale 1.0 : (!x) -> !x {
  ^bb0(%e: f32):
    graph.store %e to 0[8*i0 + i1] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f8E5M2>
func.func @f(%x: !x) {
  // expected-error @below {{needs f16, bf16 or f32 factors, not 'f8E5M2'}}
  %y = graph.attention(%x) over [8, 8] keys 8 depth 8 q <0[0] by [8, 1]> k <0[0] by [8, 1]>
      v <0[0] by [8, 1]> scale 1.0 : (!x) -> !x {
  ^bb0(%e: f32):
    graph.store %e to 0[8*i0 + i1] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  // expected-error @below {{needs contiguous rows that start at multiples of 16 bytes}}
  %y = graph.attention(%x) over [8, 8] keys 8 depth 8 q <0[4] by [8, 1]> k <0[0] by [8, 1]>
      v <0[0] by [8, 1]> scale 1.0 : (!x) -> !x {
  ^bb0(%e: f32):
    graph.store %e to 0[8*i0 + i1] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  // expected-error @below {{needs 'valid' in an operand of i64, at an offset over 0 coordinates}}
  %y = graph.attention(%x) over [8, 8] keys 8 depth 8 q <0[0] by [8, 1]> k <0[0] by [8, 1]>
      v <0[0] by [8, 1]> scale 1.0 valid <0[0]> : (!x) -> !x {
  ^bb0(%e: f32):
    graph.store %e to 0[8*i0 + i1] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  // expected-error @below {{needs 'spans' in an operand of i32, at an offset over 1 coordinates}}
  %y = graph.attention(%x) over [8, 8] keys 8 depth 8 q <0[0] by [8, 1]> k <0[0] by [8, 1]>
      v <0[0] by [8, 1]> scale 1.0 spans <1[0]> : (!x) -> !x {
  ^bb0(%e: f32):
    graph.store %e to 0[8*i0 + i1] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
!flags = !graph.tensor<[16] x i8>
func.func @f(%x: !x, %flags: !flags) {
  // expected-error @below {{needs 'spans' beside 'moderate', whose offset is a multiple of 16}}
  %y = graph.attention(%x, %flags) over [8, 8] keys 8 depth 8 q <0[0] by [8, 1]> k <0[0] by [8, 1]>
      v <0[0] by [8, 1]> scale 1.0 moderate <1[0]> : (!x, !flags) -> !x {
  ^bb0(%e: f32):
    graph.store %e to 0[8*i0 + i1] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  // expected-error @below {{needs a key count without coordinates, not i0}}
  %y = graph.attention(%x) over [8, 8] keys i0 depth 8 q <0[0] by [8, 1]> k <0[0] by [8, 1]>
      v <0[0] by [8, 1]> scale 1.0 : (!x) -> !x {
  ^bb0(%e: f32):
    graph.store %e to 0[8*i0 + i1] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  // expected-error @below {{needs a positive, finite scale}}
  %y = graph.attention(%x) over [8, 8] keys 8 depth 8 q <0[0] by [8, 1]> k <0[0] by [8, 1]>
      v <0[0] by [8, 1]> scale -1.0 : (!x) -> !x {
  ^bb0(%e: f32):
    graph.store %e to 0[8*i0 + i1] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  // expected-error @below {{has a guard that is not the edge of a band: i0 + i1}}
  %y = graph.attention(%x) over [8, 8] keys 8 depth 8 q <0[0] by [8, 1]> k <0[0] by [8, 1]>
      v <0[0] by [8, 1]> scale 1.0 where [i0 + i1] : (!x) -> !x {
  ^bb0(%e: f32):
    graph.store %e to 0[8*i0 + i1] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  // expected-error @below {{cannot reduce in its body}}
  %y = graph.attention(%x) over [8, 8] keys 8 depth 8 q <0[0] by [8, 1]> k <0[0] by [8, 1]>
      v <0[0] by [8, 1]> scale 1.0 : (!x) -> !x {
  ^bb0(%e: f32):
    %r = graph.row_reduce sum %e : f32
    graph.store %e to 0[8*i0 + i1] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  // expected-error @below {{must have a score region that takes and yields one 'f32'}}
  %y = graph.attention(%x) over [8, 8] keys 8 depth 8 q <0[0] by [8, 1]> k <0[0] by [8, 1]>
      v <0[0] by [8, 1]> scale 1.0 : (!x) -> !x score {
  ^bb0(%s: f32):
    graph.yield
  } then {
  ^bb0(%e: f32):
    graph.store %e to 0[8*i0 + i1] : f32
  }
  return
}
