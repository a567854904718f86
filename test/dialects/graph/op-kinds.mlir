// RUN: warpsmith-opt %s | warpsmith-opt --cse | FileCheck %s

!x = !graph.tensor<[seq, 64] x f16>
!w = !graph.tensor<[64, 64] x f16>
!ids = !graph.tensor<[seq] x i64>

// CHECK-LABEL: @rows
func.func @rows(%x: !x, %ids: !ids) -> !x {
  // CHECK: graph.rows(%arg0) over [seq, 64] : (
  %y = graph.rows(%x) over [seq, 64] : (!x) -> !x {
    // CHECK: graph.load 0[64*i0 + i1 + 32] where [-i1 + 31] : f32
    %e = graph.load 0[64*i0 + i1 + 32] where [31 - i1] : f32
    // CHECK: graph.row_reduce max
    %largest = graph.row_reduce max %e : f32
    graph.store %largest to 0[64*i0 + i1] : f32
  }
  // CHECK: over [seq] in_place
  %z = graph.rows(%y, %ids) over [seq] in_place : (!x, !ids) -> !x {
    %at = graph.load 1[i0] : i64
    // CHECK: graph.index [64*seq]
    %size = graph.index [64*seq]
    %inside = arith.cmpi ult, %at, %size : i64
    %one = arith.constant 1.0 : f32
    // CHECK: graph.row_scan
    %count = graph.row_scan %one : f32
    // CHECK: graph.store %{{.*}} to 0[0] plus %{{.*}} if %{{.*}} : f32
    graph.store %count to 0[0] plus %at if %inside : f32
  }
  return %z : !x
}

// Equal op-kinds are different buffers, so CSE leaves both.
// CHECK-LABEL: @matmul
// CHECK-COUNT-2: graph.matmul(%arg0, %arg1) over [seq, 64] depth 64 a <0[0] by [64, 1]> b <1[0] by [1, 64]>
func.func @matmul(%x: !x, %w: !w) -> (!x, !x) {
  %y = graph.matmul(%x, %w) over [seq, 64] depth 64 a <0[0] by [64, 1]> b <1[0] by [1, 64]>
      : (!x, !w) -> !x {
  ^bb0(%sum: f32):
    graph.store %sum to 0[64*i0 + i1] : f32
  }
  %z = graph.matmul(%x, %w) over [seq, 64] depth 64 a <0[0] by [64, 1]> b <1[0] by [1, 64]>
      : (!x, !w) -> !x {
  ^bb0(%sum: f32):
    graph.store %sum to 0[64*i0 + i1] : f32
  }
  return %y, %z : !x, !x
}

// CHECK-LABEL: @fused
func.func @fused(%x: !x, %w: !w) -> !x {
  // CHECK: graph.fused_region{{.*}} prologue {
  // CHECK: } then {
  %y = graph.fused_region(%x, %w) over [seq, 64] depth 64 a <0[0] by [64, 1]> b <1[0] by [64, 1]>
      : (!x, !w) -> !x prologue {
  ^bb0(%element: f32):
    %size = math.absf %element : f32
    graph.yield %size : f32
  } then {
  ^bb0(%sum: f32):
    graph.store %sum to 0[64*i0 + i1] : f32
  }
  // CHECK: graph.gated{{.*}} gate <1[0] by [64, 1]> up <1[32] by [64, 1]>
  %z = graph.gated(%y, %w) over [seq, 32] depth 64 a <0[0] by [64, 1]>
      gate <1[0] by [64, 1]> up <1[32] by [64, 1]> : (!x, !w) -> !x {
  ^bb0(%gate: f32, %up: f32):
    graph.store %gate to 0[64*i0 + i1] : f32
    graph.store %up to 0[64*i0 + i1 + 32] : f32
  }
  return %z : !x
}

// CHECK-LABEL: @attention
func.func @attention(%x: !x, %lengths: !ids, %spans: !graph.tensor<[4] x i32>) -> !x {
  // CHECK: keys seq depth 64 {{.*}} scale 1.250000e-01 where [i0 - i1] valid <1[0]> spans <2[0]> zero_dead_rows
  // CHECK-SAME: score {
  // CHECK: } then {
  %y = graph.attention(%x, %lengths, %spans) over [seq, 64] keys seq depth 64
      q <0[0] by [64, 1]> k <0[0] by [64, 1]> v <0[0] by [64, 1]> scale 0.125 where [i0 - i1]
      valid <1[0]> spans <2[0]> zero_dead_rows : (!x, !ids, !graph.tensor<[4] x i32>) -> !x score {
  ^bb0(%score: f32):
    %capped = math.tanh %score : f32
    graph.yield %capped : f32
  } then {
  ^bb0(%output: f32):
    graph.store %output to 0[64*i0 + i1] : f32
  }
  return %y : !x
}

!counts = !graph.tensor<[256] x i32>

// CHECK-LABEL: func @histogram
func.func @histogram(%bins: !ids) -> !counts {
  %zeros = graph.rows() over [256] : () -> !counts {
    %zero = arith.constant 0 : i32
    graph.store %zero to 0[i0] : i32
  }
  %counts = graph.rows(%zeros, %bins) over [seq] in_place : (!counts, !ids) -> !counts {
    %bin = graph.load 1[i0] : i64
    %one = arith.constant 1 : i32
    // CHECK: graph.store sum %{{.*}} to 0[0] plus %{{.*}} : i32
    graph.store sum %one to 0[0] plus %bin : i32
  }
  return %counts : !counts
}
