// RUN: warpsmith-opt %s --split-input-file --graph-fuse | FileCheck %s --implicit-check-not=graph.rows
// RUN: warpsmith-opt %s --split-input-file --graph-fuse --graph-fuse | FileCheck %s

!x = !graph.tensor<[batch, seq, 64] x f16>
!w = !graph.tensor<[32, 64] x f16>
!y = !graph.tensor<[batch, seq, 32] x f16>

// Views become strides, the batch joins M, and the epilogue stores two results.
// CHECK-LABEL: @linear
// CHECK: %[[Y:.*]]:2 = graph.fused_region(%arg0, %arg1, %arg2) over [batch*seq, 32] depth 64 a <0[0] by [64, 1]> b <1[0] by [1, 64]>
// CHECK: graph.load 2[i1]
// CHECK: graph.store %{{.*}} to 0[32*i0 + i1]
// CHECK: math.tanh
// CHECK: graph.store %{{.*}} to 1[32*i0 + i1]
// CHECK: return %[[Y]]#1, %[[Y]]#0
func.func @linear(%x: !x, %w: !w, %bias: !graph.tensor<[32] x f16>) -> (!y, !y) {
  %t = graph.transpose %w [1, 0] : !w -> <[64, 32] x f16>
  %ws = graph.broadcast %t : <[64, 32] x f16> -> <[batch, 64, 32] x f16>
  %dot = graph.dot %x, %ws : !x, <[batch, 64, 32] x f16> -> !y
  %biases = graph.broadcast %bias : <[32] x f16> -> !y
  %sum = graph.map(%a = %dot : f16, %b = %biases : f16) -> !y {
    %r = arith.addf %a, %b : f32
    graph.yield %r : f32
  }
  %y = graph.map(%a = %sum : f16) -> !y {
    %r = math.tanh %a : f32
    graph.yield %r : f32
  }
  return %y, %sum : !y, !y
}

// -----

!x = !graph.tensor<[seq, 64] x f16>
!w = !graph.tensor<[64, 64] x f16>

// CHECK-LABEL: @gated
// CHECK: %[[H:.*]] = graph.gated(%arg0, %arg1, %arg2) {{.*}} gate <1[0] by [64, 1]> up <2[0] by [64, 1]>
// CHECK-NEXT: ^bb0(%[[GATE:.*]]: f32, %[[UP:.*]]: f32)
// CHECK-NEXT: %[[ACTIVE:.*]] = math.tanh %[[GATE]]
// CHECK-NEXT: arith.mulf %[[ACTIVE]], %[[UP]]
// CHECK: graph.matmul(%[[H]], %arg3)
func.func @gated(%x: !x, %wg: !w, %wu: !w, %wd: !w) -> !x {
  %gate = graph.dot %x, %wg : !x, !w -> !x
  %up = graph.dot %x, %wu : !x, !w -> !x
  %active = graph.map(%a = %gate : f16) -> !x {
    %r = math.tanh %a : f32
    graph.yield %r : f32
  }
  %h = graph.map(%a = %active : f16, %b = %up : f16) -> !x {
    %r = arith.mulf %a, %b : f32
    graph.yield %r : f32
  }
  %y = graph.dot %h, %wd : !x, !w -> !x
  return %y : !x
}

// CHECK-LABEL: @gate_and_up_in_one_matrix
// CHECK: graph.gated(%arg0, %arg1) {{.*}} gate <1[0] by [128, 1]> up <1[64] by [128, 1]>
func.func @gate_and_up_in_one_matrix(%x: !x, %w: !graph.tensor<[64, 128] x f16>) -> !x {
  %both = graph.dot %x, %w : !x, <[64, 128] x f16> -> <[seq, 128] x f16>
  %gate = graph.slice %both from [0, 0] by [1, 1] : <[seq, 128] x f16> -> !x
  %up = graph.slice %both from [0, 64] by [1, 1] : <[seq, 128] x f16> -> !x
  %h = graph.map(%a = %gate : f16, %b = %up : f16) -> !x {
    %r = arith.mulf %a, %b : f32
    graph.yield %r : f32
  }
  return %h : !x
}

// -----

!x = !graph.tensor<[seq, 128] x f16>
!w = !graph.tensor<[128, 128] x f16>
!heads = !graph.tensor<[2, seq, 64] x f16>
!keys = !graph.tensor<[2, 64, total] x f16>
!scores = !graph.tensor<[2, seq, total] x f16>

// The first product stores in its own order, and the second finds the heads by strides. The scale
// moves behind the product, so that the keys are not copied.
// CHECK-LABEL: @heads
// CHECK: graph.matmul
// CHECK: graph.store %{{.*}} to 0[128*i0 + i1]
// CHECK: graph.fused_region({{.*}}) over [2, seq, total] depth 64 a <0[64*i0] by [128, 1]> b <1[64*total*i0] by [1, 64]>
// CHECK: arith.mulf
func.func @heads(%x: !x, %w: !w, %k: !graph.tensor<[2, total, 64] x f16>) -> !scores {
  %q = graph.dot %x, %w : !x, !w -> !x
  %split = graph.reshape %q : !x -> <[seq, 2, 64] x f16>
  %heads = graph.transpose %split [1, 0, 2] : <[seq, 2, 64] x f16> -> !heads
  %keys = graph.transpose %k [0, 2, 1] : <[2, total, 64] x f16> -> !keys
  %scaled = graph.map(%a = %keys : f16) -> !keys {
    %scale = arith.constant 0.125 : f32
    %r = arith.mulf %a, %scale : f32
    graph.yield %r : f32
  }
  %scores = graph.dot %heads, %scaled : !heads, !keys -> !scores
  return %scores : !scores
}

// -----

!p = !graph.tensor<[2, seq, total] x f16>
!v = !graph.tensor<[2, total, 64] x f16>
!x = !graph.tensor<[seq, 128] x f16>
!w = !graph.tensor<[128, 128] x f16>

// Merged heads are no strided matrix, so their producer stores them transposed.
// CHECK-LABEL: @merged_heads
// CHECK: graph.store %{{.*}} to 0[64*i0 + 128*i1 + i2]
// CHECK: graph.matmul({{.*}}) over [seq, 128] depth 128 a <0[0] by [128, 1]>
func.func @merged_heads(%p: !p, %v: !v, %w: !w) -> !x {
  %mixed = graph.dot %p, %v : !p, !v -> <[2, seq, 64] x f16>
  %t = graph.transpose %mixed [1, 0, 2] : <[2, seq, 64] x f16> -> <[seq, 2, 64] x f16>
  %merged = graph.reshape %t : <[seq, 2, 64] x f16> -> !x
  %y = graph.dot %merged, %w : !x, !w -> !x
  return %y : !x
}

// -----

!q = !graph.tensor<[8, seq, 64] x f16>
!k = !graph.tensor<[2, 1, 64, 32] x f16>
!y = !graph.tensor<[8, seq, 32] x f16>

// The query heads of a group become rows of one product; the keys are not repeated.
// CHECK-LABEL: @grouped_heads
// CHECK: graph.matmul(%arg0, %arg1) over [2, 4*seq, 32] depth 64 a <0[256*seq*i0] by [64, 1]> b <1[2048*i0] by [32, 1]>
func.func @grouped_heads(%q: !q, %k: !k) -> !y {
  %repeated = graph.broadcast %k : !k -> <[2, 4, 64, 32] x f16>
  %keys = graph.reshape %repeated : <[2, 4, 64, 32] x f16> -> <[8, 64, 32] x f16>
  %y = graph.dot %q, %keys : !q, <[8, 64, 32] x f16> -> !y
  return %y : !y
}
