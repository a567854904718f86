// RUN: warpsmith-opt %s --graph-fuse="prologues=false row-epilogues=false" \
// RUN:   | FileCheck %s --check-prefix=APART
// RUN: warpsmith-opt %s --graph-fuse | FileCheck %s

!x = !graph.tensor<[seq, 64] x f16>

// APART-LABEL: @narrow
// APART: graph.rows
// APART: graph.matmul
// APART: graph.rows

// CHECK-LABEL: @narrow
// CHECK-NEXT: graph.fused_region(%arg0, %arg1) {{.*}} prologue {
// CHECK: math.absf
// CHECK: } then {
// CHECK: graph.row_reduce max
// CHECK-NEXT: graph.store %{{.*}} to 0[i0]
// CHECK-NOT: graph.rows
func.func @narrow(%x: !x, %w: !graph.tensor<[64, 256] x f16>) -> !graph.tensor<[seq, 1] x f16> {
  %size = graph.map(%a = %x : f16) -> !x {
    %r = math.absf %a : f32
    graph.yield %r : f32
  }
  %dot = graph.dot %size, %w : !x, <[64, 256] x f16> -> <[seq, 256] x f16>
  %y = graph.reduce max %dot axis 1 : <[seq, 256] x f16> -> <[seq, 1] x f16>
  return %y : !graph.tensor<[seq, 1] x f16>
}

// CHECK-LABEL: @wide
// CHECK: graph.rows
// CHECK: graph.matmul
// CHECK: graph.rows
func.func @wide(%x: !x, %w: !graph.tensor<[64, 264] x f16>) -> !graph.tensor<[seq, 1] x f16> {
  %size = graph.map(%a = %x : f16) -> !x {
    %r = math.absf %a : f32
    graph.yield %r : f32
  }
  %dot = graph.dot %size, %w : !x, <[64, 264] x f16> -> <[seq, 264] x f16>
  %y = graph.reduce max %dot axis 1 : <[seq, 264] x f16> -> <[seq, 1] x f16>
  return %y : !graph.tensor<[seq, 1] x f16>
}

// One block would have to read all of B.
// CHECK-LABEL: @few_deep_rows
// CHECK: graph.matmul
// CHECK: graph.rows
func.func @few_deep_rows(%x: !graph.tensor<[16, 4096] x f16>, %w: !graph.tensor<[4096, 256] x f16>)
    -> !graph.tensor<[16, 1] x f16> {
  %dot = graph.dot %x, %w : <[16, 4096] x f16>, <[4096, 256] x f16> -> <[16, 256] x f16>
  %y = graph.reduce max %dot axis 1 : <[16, 256] x f16> -> <[16, 1] x f16>
  return %y : !graph.tensor<[16, 1] x f16>
}

!w = !graph.tensor<[64, 256] x f16>
!p = !graph.tensor<[seq, 256] x f16>

// No tile holds two accumulators of this width.
// CHECK-LABEL: @too_wide_to_gate
// CHECK: graph.matmul
// CHECK: graph.fused_region
// CHECK: graph.row_reduce max
func.func @too_wide_to_gate(%x: !x, %wg: !w, %wu: !w) -> !graph.tensor<[seq, 1] x f16> {
  %gate = graph.dot %x, %wg : !x, !w -> !p
  %up = graph.dot %x, %wu : !x, !w -> !p
  %both = graph.map(%g = %gate : f16, %u = %up : f16) -> !p {
    %r = arith.mulf %g, %u : f32
    graph.yield %r : f32
  }
  %y = graph.reduce max %both axis 1 : !p -> <[seq, 1] x f16>
  return %y : !graph.tensor<[seq, 1] x f16>
}
