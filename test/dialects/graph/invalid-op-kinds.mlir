// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  %y = graph.rows(%x) over [64] : (!x) -> !x {
    // expected-error @below {{names operand 1, but there are only 1}}
    %e = graph.load 1[i0] : f32
    graph.store %e to 0[i0] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  %y = graph.rows(%x) over [64] : (!x) -> !x {
    %e = arith.constant 1.0 : f64
    // expected-error @below {{has type 'f64', but result 0 is computed as 'f32'}}
    graph.store %e to 0[i0] : f64
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  %y = graph.rows(%x) over [64] : (!x) -> !x {
    // expected-error @below {{cannot be in a scalar body}}
    %e = graph.iota : <[8] x i64>
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  %y = graph.rows(%x) over [64] : (!x) -> !x {
    // expected-error @below {{uses i1, but the domain has 1 coordinates}}
    %e = graph.index [i1]
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  // expected-error @below {{needs a domain of at least 1 extents without coordinates, not [i0]}}
  %y = graph.rows(%x) over [i0] : (!x) -> !x {
    %e = graph.load 0[i0] : f32
    graph.store %e to 0[i0] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  // expected-error @below {{never stores to result 0}}
  %y = graph.rows(%x) over [64] : (!x) -> !x {
    %e = graph.load 0[i0] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  // expected-error @below {{cannot both scan and reduce}}
  %y = graph.rows(%x) over [64] : (!x) -> !x {
    %e = graph.load 0[i0] : f32
    %a = graph.row_scan %e : f32
    %b = graph.row_reduce sum %e : f32
    graph.store %e to 0[i0] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  // expected-error @below {{is in place, so it needs one result of the type of operand 0}}
  %y = graph.rows(%x) over [8] in_place : (!x) -> !graph.tensor<[8] x f16> {
    %e = graph.load 0[i0] : f32
    graph.store %e to 0[i0] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  // expected-error @below {{may overwrite only an op-kind's result that has no other use}}
  %y = graph.rows(%x) over [8] in_place : (!x) -> !x {
    %e = graph.load 0[i0] : f32
    graph.store %e to 0[i0] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  // expected-error @below {{may only store}}
  %y = graph.matmul(%x) over [8, 8] depth 8 a <0[0] by [8, 1]> b <0[0] by [8, 1]>
      : (!x) -> !x {
  ^bb0(%e: f32):
    %n = arith.negf %e : f32
    graph.store %e to 0[i0] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  // expected-error @below {{must have a body that takes ('f32')}}
  %y = graph.matmul(%x) over [8, 8] depth 8 a <0[0] by [8, 1]> b <0[0] by [8, 1]>
      : (!x) -> !x {
  ^bb0(%e: f32, %other: f32):
    graph.store %e to 0[i0] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  // expected-error @below {{needs a depth without coordinates, not i0}}
  %y = graph.matmul(%x) over [8, 8] depth i0 a <0[0] by [8, 1]> b <0[0] by [8, 1]>
      : (!x) -> !x {
  ^bb0(%e: f32):
    graph.store %e to 0[i0] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  // expected-error @below {{has a matrix in operand 1, but there are only 1}}
  %y = graph.matmul(%x) over [8, 8] depth 8 a <0[0] by [8, 1]> b <1[0] by [8, 1]>
      : (!x) -> !x {
  ^bb0(%e: f32):
    graph.store %e to 0[i0] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  // expected-error @below {{may use only batch coordinates in a matrix}}
  %y = graph.matmul(%x) over [8, 8] depth 8 a <0[i0] by [8, 1]> b <0[0] by [8, 1]>
      : (!x) -> !x {
  ^bb0(%e: f32):
    graph.store %e to 0[i0] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
!w = !graph.tensor<[8, 8] x f32>
func.func @f(%x: !x, %w: !w) {
  // expected-error @below {{needs factors of one type, not 'f16' and 'f32'}}
  %y = graph.matmul(%x, %w) over [8, 8] depth 8 a <0[0] by [8, 1]> b <1[0] by [8, 1]>
      : (!x, !w) -> !x {
  ^bb0(%e: f32):
    graph.store %e to 0[i0] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  // expected-error @below {{must have a prologue that takes and yields one 'f32'}}
  %y = graph.fused_region(%x) over [8, 8] depth 8 a <0[0] by [8, 1]> b <0[0] by [8, 1]>
      : (!x) -> !x prologue {
  ^bb0(%a: f32):
    graph.yield
  } then {
  ^bb0(%e: f32):
    graph.store %e to 0[i0] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  %y = graph.fused_region(%x) over [8, 8] depth 8 a <0[0] by [8, 1]> b <0[0] by [8, 1]>
      : (!x) -> !x prologue {
  ^bb0(%a: f32):
    // expected-error @below {{cannot be in a prologue}}
    %r = graph.row_reduce sum %a : f32
    graph.yield %r : f32
  } then {
  ^bb0(%e: f32):
    graph.store %e to 0[i0] : f32
  }
  return
}

// -----

func.func @appends_to_an_input(%x: !graph.tensor<[8, 8] x f32>) -> !graph.tensor<[8, 8] x f32> {
  // expected-error @+1 {{may append only to an op-kind's result of the same type}}
  %y = graph.matmul(%x) over [8, 8] depth 8 a <0[0] by [8, 1]> b <0[0] by [8, 1]>
      attributes {graph.appends = array<i32: 0>}
      : (!graph.tensor<[8, 8] x f32>) -> !graph.tensor<[8, 8] x f32> {
  ^bb0(%sum: f32):
    graph.store %sum to 0[8*i0 + i1] : f32
  }
  return %y : !graph.tensor<[8, 8] x f32>
}

// -----

func.func @appends_to_nothing(%x: !graph.tensor<[8, 8] x f32>) -> !graph.tensor<[8, 8] x f32> {
  // expected-error @+1 {{needs an operand's number, or -1, for each result in graph.appends}}
  %y = graph.matmul(%x) over [8, 8] depth 8 a <0[0] by [8, 1]> b <0[0] by [8, 1]>
      attributes {graph.appends = array<i32: 1>}
      : (!graph.tensor<[8, 8] x f32>) -> !graph.tensor<[8, 8] x f32> {
  ^bb0(%sum: f32):
    graph.store %sum to 0[8*i0 + i1] : f32
  }
  return %y : !graph.tensor<[8, 8] x f32>
}

// -----

func.func @f(%x: !graph.tensor<[8] x i1>) {
  // expected-error @+3 {{cannot combine elements of type 'i1'}}
  %y = graph.rows(%x) over [8] : (!graph.tensor<[8] x i1>) -> !graph.tensor<[8] x i1> {
    %e = graph.load 0[i0] : i1
    %any = graph.row_reduce max %e : i1
    graph.store %e to 0[i0] : i1
  }
  return
}

// -----

func.func @f(%x: !graph.tensor<[8] x i1>) {
  // expected-error @+1 {{has an unknown or malformed attribute "graph.offsets"}}
  %y = graph.rows(%x) over [8] attributes {graph.offsets = #sym.dims<[]>}
      : (!graph.tensor<[8] x i1>) -> !graph.tensor<[8] x i1> {
    %e = graph.load 0[i0] : i1
    graph.store %e to 0[i0] : i1
  }
  return
}

// -----

!x = !graph.tensor<[8] x f32>
func.func @f(%x: !x) {
  %y = graph.rows(%x) over [8] in_place : (!x) -> !x {
    %one = arith.constant 1.0 : f32
    // expected-error @below {{may combine only in place, and only where the order cannot matter}}
    graph.store sum %one to 0[0] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8] x f32>
func.func @f(%x: !x) {
  %y = graph.rows(%x) over [8] : (!x) -> !x {
    %one = arith.constant 1.0 : f32
    // expected-error @below {{may combine only in place, and only where the order cannot matter}}
    graph.store max %one to 0[0] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x ui8>
!w = !graph.tensor<[8, 8] x i8>
func.func @f(%x: !x, %w: !w) {
  // expected-error @below {{multiplies 8-bit integers, so it cannot have a prologue}}
  %y = graph.fused_region(%x, %w) over [8, 8] depth 8 a <0[0] by [8, 1]> b <1[0] by [8, 1]>
      : (!x, !w) -> !x prologue {
  ^bb0(%e: i32):
    graph.yield %e : i32
  } then {
  ^bb0(%e: i32):
    graph.store %e to 0[8*i0 + i1] : i32
  }
  return
}

// -----

!s = !graph.tensor<[2, 4] x f32>
func.func @f(%h: !s) {
  // expected-error @below {{needs an operand and a result for each of at least one state}}
  %y = graph.recurrence(%h) over [5, 8] carried 2 : (!s) -> !s {
    %e = graph.load 0[i1] : f32
    graph.store %e to 0[i1] : f32
  }
  return
}

// -----

!s = !graph.tensor<[2, 4] x f32>
func.func @f(%h: !s) {
  // expected-error @below {{needs states that keep their types, with an element for each point}}
  %y = graph.recurrence(%h) over [5, 4] carried 1 : (!s) -> !s {
    %e = graph.load 0[i1] : f32
    graph.store %e to 0[i1] : f32
  }
  return
}

// -----

!s = !graph.tensor<[2, 4] x f32>
func.func @f(%h: !s) {
  // expected-error @below {{must store each state once, and access it only at the point itself}}
  %y = graph.recurrence(%h) over [5, 8] carried 1 : (!s) -> !s {
    %e = graph.load 0[7 - i1] : f32
    graph.store %e to 0[i1] : f32
  }
  return
}

// -----

!s = !graph.tensor<[2, 4] x f32>
func.func @f(%h: !s) {
  // expected-error @below {{needs samples of a fixed width, and at most 4 gates and 262144 weights}}
  %y = graph.recurrence(%h) over [5, 8] carried 1 : (!s) -> !s {
  ^bb0(%sum: f32):
    graph.store %sum to 0[i1] : f32
  }
  return
}

// -----

!s = !graph.tensor<[2, 4] x f32>
func.func @f(%h: !s) {
  // expected-error @below {{and such weights for [4, 4] as its last operand}}
  %y = graph.recurrence(%h, %h) over [5, 2, 4] carried 1 : (!s, !s) -> !s {
  ^bb0(%sum: f32):
    graph.store %sum to 0[4*i1 + i2] : f32
  }
  return
}

// -----

!x = !graph.tensor<[2, 17, 2] x f32>
func.func @f(%x: !x) {
  // expected-error @below {{a length from 2 to 4096 that has no prime factor over 13}}
  %y = graph.fourier(%x) over [2, 34] : (!x) -> !x {
  ^bb0(%part: f32):
    graph.store %part to 0[34*i0 + i1] : f32
  }
  return
}

// -----

!x = !graph.tensor<[2, 16, 2] x f32>
func.func @f(%x: !x) {
  // expected-error @below {{needs a row for each signal, with two columns for each of its first bins}}
  %y = graph.fourier(%x) over [2, 34] : (!x) -> !x {
  ^bb0(%part: f32):
    graph.store %part to 0[32*i0 + i1] : f32
  }
  return
}

// -----

!x = !graph.tensor<[8, 8] x f16>
func.func @f(%x: !x) {
  // expected-error @below {{cannot scan twice}}
  %y = graph.rows(%x) over [64] : (!x) -> !x {
    %e = graph.load 0[i0] : f32
    %a = graph.row_scan %e : f32
    %b = graph.row_scan %a : f32
    graph.store %b to 0[i0] : f32
  }
  return
}
