// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  // expected-error @below {{needs head sizes from 1 to 512, not 513}}
  %y = graph.attention(%x) over [8, 8] keys 8 depth 513 q <0[0] by [8, 1]> k <0[0] by [8, 1]>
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

// -----

!x = !graph.tensor<[8, 8] x f16>
!starts = !graph.tensor<[3] x i32>
!owners = !graph.tensor<[8] x i32>
!table = !graph.tensor<[2, 1] x i32>
func.func @f(%x: !x, %starts: !starts, %owners: !owners, %table: !table) {
  // expected-error @below {{needs i32 vectors for its sequences}}
  %y = graph.attention(%x, %starts, %owners, %table) over [8, 8] keys 8 depth 8
      q <0[0] by [8, 1]> k <0[0] by [8, 1]> v <0[0] by [8, 1]> scale 1.0
      sequences <starts 1 owners 9>
      : (!x, !starts, !owners, !table) -> !x {
  ^bb0(%e: f32):
    graph.store %e to 0[8*i0 + i1] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
!starts = !graph.tensor<[3] x i32>
!owners = !graph.tensor<[8] x i32>
!table = !graph.tensor<[2, 1] x i32>
func.func @f(%x: !x, %starts: !starts, %owners: !owners, %table: !table) {
  // expected-error @below {{cannot have 'valid' or 'spans'}}
  %y = graph.attention(%x, %starts, %owners, %table) over [8, 8] keys 8 depth 8
      q <0[0] by [8, 1]> k <0[0] by [8, 1]> v <0[0] by [8, 1]> scale 1.0
      spans <2[0]> sequences <starts 1 owners 2>
      : (!x, !starts, !owners, !table) -> !x {
  ^bb0(%e: f32):
    graph.store %e to 0[8*i0 + i1] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
!starts = !graph.tensor<[3] x i32>
!owners = !graph.tensor<[8] x i32>
!table = !graph.tensor<[2, 1] x i32>
func.func @f(%x: !x, %starts: !starts, %owners: !owners, %table: !table) {
  // expected-error @below {{needs a key for each query}}
  %y = graph.attention(%x, %starts, %owners, %table) over [8, 8] keys 4 depth 8
      q <0[0] by [8, 1]> k <0[0] by [8, 1]> v <0[0] by [8, 1]> scale 1.0
      sequences <starts 1 owners 2>
      : (!x, !starts, !owners, !table) -> !x {
  ^bb0(%e: f32):
    graph.store %e to 0[8*i0 + i1] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
!starts = !graph.tensor<[3] x i32>
!owners = !graph.tensor<[8] x i32>
!table = !graph.tensor<[2, 1] x i32>
func.func @f(%x: !x, %starts: !starts, %owners: !owners, %table: !table) {
  // expected-error @below {{needs pages whose size is a power of two from 16}}
  %y = graph.attention(%x, %starts, %owners, %table) over [8, 8] keys 8 depth 8
      q <0[0] by [8, 1]> k <0[0] by [8, 1]> v <0[0] by [8, 1]> scale 1.0
      sequences <starts 1 owners 2 pages <8 by [64, 64] table 3 lengths 1>>
      : (!x, !starts, !owners, !table) -> !x {
  ^bb0(%e: f32):
    graph.store %e to 0[8*i0 + i1] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
!starts = !graph.tensor<[3] x i32>
!owners = !graph.tensor<[8] x i32>
!table = !graph.tensor<[2, 1] x i32>
func.func @f(%x: !x, %starts: !starts, %owners: !owners, %table: !table) {
  // expected-error @below {{needs an i32 length for each sequence}}
  %y = graph.attention(%x, %starts, %owners, %table) over [8, 8] keys 16 depth 8
      q <0[0] by [8, 1]> k <0[0] by [8, 1]> v <0[0] by [8, 1]> scale 1.0
      sequences <starts 1 owners 2 pages <16 by [128, 128] table 3 lengths 1>>
      : (!x, !starts, !owners, !table) -> !x {
  ^bb0(%e: f32):
    graph.store %e to 0[8*i0 + i1] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
!starts = !graph.tensor<[3] x i32>
!owners = !graph.tensor<[8] x i32>
!table = !graph.tensor<[2, 1] x i32>
!lengths = !graph.tensor<[2] x i32>
func.func @f(%x: !x, %starts: !starts, %owners: !owners, %table: !table, %lengths: !lengths) {
  // expected-error @below {{needs an i32 for each sequence in their order}}
  %y = graph.attention(%x, %starts, %owners, %table, %lengths) over [8, 8] keys 16 depth 8
      q <0[0] by [8, 1]> k <0[0] by [8, 1]> v <0[0] by [8, 1]> scale 1.0
      sequences <starts 1 owners 2 pages <16 by [128, 128] table 3 lengths 4 order 1>>
      : (!x, !starts, !owners, !table, !lengths) -> !x {
  ^bb0(%e: f32):
    graph.store %e to 0[8*i0 + i1] : f32
  }
  return
}
