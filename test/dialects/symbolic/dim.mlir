// RUN: warpsmith-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: test.a = #sym.dim<2*seq*i0 + floordiv(i1, 8) - 1>
// CHECK-SAME: test.b = #sym.dims<[0, -"past.0" + true, min(seq, 4)]>
module attributes {
  test.a = #sym.dim<i0*(seq + seq) - 1 + floordiv(8*i1 + 3, 64)>,
  test.b = #sym.dims<[0, true - "past.0", min(4, seq)]>
} {}

// -----

// expected-error @+2 {{expected a symbolic integer}}
// expected-error @+1 {{failed to parse}}
module attributes {test.a = #sym.dim<seq +>} {}

// -----

// expected-error @+2 {{symbolic integer does not fit in 64 bits}}
// expected-error @+1 {{failed to parse}}
module attributes {test.a = #sym.dim<9223372036854775807 + 1>} {}
