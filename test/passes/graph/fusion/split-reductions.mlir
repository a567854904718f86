// RUN: warpsmith-opt %s --graph-split-reductions | FileCheck %s
// RUN: warpsmith-opt %s --graph-fuse | FileCheck %s --check-prefix=FUSED

// The last piece is padded with the identity, which costs only a guard once it is fused.
// CHECK-LABEL: @in_two_steps
// CHECK: arith.constant 0xFF800000
// CHECK: graph.reduce max {{.*}} <[245, 4096] x f32> -> <[245, 1] x f32>
// CHECK: graph.reduce max {{.*}} <[245] x f32> -> <[1] x f16>
// FUSED: %[[PIECES:.*]] = graph.rows(%arg0) over [245, 4096]
// FUSED: graph.load 0[4096*i0 + i1] where
// FUSED: graph.rows(%[[PIECES]]) over [245]
func.func @in_two_steps(%x: !graph.tensor<[1000000] x f16>) -> !graph.tensor<[1] x f16> {
  %y = graph.reduce max %x axis 0 : <[1000000] x f16> -> <[1] x f16>
  return %y : !graph.tensor<[1] x f16>
}

// CHECK-LABEL: @enough_rows
// CHECK-NEXT: graph.reduce sum %arg0
// CHECK-NEXT: return
func.func @enough_rows(%x: !graph.tensor<[64, 1000000] x f16>) -> !graph.tensor<[64, 1] x f16> {
  %y = graph.reduce sum %x axis 1 : <[64, 1000000] x f16> -> <[64, 1] x f16>
  return %y : !graph.tensor<[64, 1] x f16>
}

!q = !graph.tensor<[1, 8] x f16>
!k = !graph.tensor<[8, 1000000] x f16>
!v = !graph.tensor<[1000000, 8] x f16>
!row = !graph.tensor<[1, 1000000] x f16>

// CHECK-LABEL: @softmax_of_an_attention
// CHECK-NOT: 4096
// FUSED-LABEL: @softmax_of_an_attention
// FUSED: graph.attention
func.func @softmax_of_an_attention(%q: !q, %k: !k, %v: !v) -> !q {
  %scores = graph.dot %q, %k : !q, !k -> !row
  %peak = graph.reduce max %scores axis 1 : !row -> <[1, 1] x f16>
  %peaks = graph.broadcast %peak : <[1, 1] x f16> -> !row
  %powers = graph.map(%s = %scores : f16, %p = %peaks : f16) -> !row {
    %d = arith.subf %s, %p : f32
    %e = math.exp %d : f32
    graph.yield %e : f32
  }
  %total = graph.reduce sum %powers axis 1 : !row -> <[1, 1] x f16>
  %totals = graph.broadcast %total : <[1, 1] x f16> -> !row
  %shares = graph.map(%e = %powers : f16, %t = %totals : f16) -> !row {
    %p = arith.divf %e, %t : f32
    graph.yield %p : f32
  }
  %y = graph.dot %shares, %v : !row, !v -> !q
  return %y : !q
}
