// Dependent launch, and leaving early.
// RUN: warpsmith-opt %s --tile-allocate-shared --tile-to-nvvm --cse \
// RUN:   | FileCheck %s --implicit-check-not=tile.

// CHECK-LABEL: llvm.func @dependent
tile.kernel @dependent(%w: !tile.buffer<i8> {tile.from = #tile.memory<constant 1>},
                       %x: !tile.buffer<i8> {tile.from = #tile.memory<operand 0>},
                       %n: i32 {tile.from = #sym.dim<n>})
    attributes {target = "sm_90", warps = 1 : i32, grid = #sym.dim<1>} {
  %zero = arith.constant 0 : i64
  // CHECK: nvvm.griddepcontrol launch_dependents
  tile.grid_dep signal
  // CHECK: scf.if
  // CHECK: nvvm.cp.async.bulk.prefetch %{{.*}}, %arg2
  tile.prefetch %w[%n], %n : !tile.buffer<i8>
  // Only the constant is read-only, so only its load can be moved above the wait.
  // CHECK: llvm.load %{{[0-9]+}} invariant
  // CHECK: nvvm.griddepcontrol wait
  // CHECK: llvm.load %{{[0-9]+}} :
  %weight = tile.fetch %w[%zero] : !tile.buffer<i8> -> i8
  tile.grid_dep wait
  %element = tile.fetch %x[%zero] : !tile.buffer<i8> -> i8
  // CHECK: scf.if
  // CHECK-NEXT: nvvm.exit
  %surplus = arith.cmpi eq, %weight, %element : i8
  tile.leave if %surplus
}
