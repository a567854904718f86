// Dependent launch, leaving early, and faults.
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

// A thread reports once for all its elements.
// CHECK-LABEL: llvm.func @faulty
// CHECK: arith.select
// CHECK: arith.ori
// CHECK: ld.volatile.global{{.*}}st.volatile.global.v2.b64
// CHECK-NOT: volatile
!pairs = !tile.frag<1x64xi32, #tile.layout<registers [2:(0, 1)], lanes [32:(0, 2)], warps []>>
tile.kernel @faulty(%record: !tile.buffer<i64> {tile.from = #tile.memory<fault 0>},
                    %n: i32 {tile.from = #sym.dim<n>})
    attributes {target = "sm_80", warps = 1 : i32, grid = #sym.dim<1>} {
  %columns = tile.map() : () -> !pairs {
  ^bb0(%row: i32, %column: i32):
    %outside = arith.cmpi sge, %column, %n : i32
    tile.fault %record if %outside check %n value %column : !tile.buffer<i64>, i32
    tile.yield %column : i32
  }
}
