// RUN: warpsmith-opt %s --graph-fold-norms | FileCheck %s

!a = !graph.tensor<[seq, 16] x f16>
!x = !graph.tensor<[seq, 256] x f16>
!first = !graph.tensor<[16, 256] x f16>
!gain = !graph.tensor<[256] x f16>
!second = !graph.tensor<[256, 16] x f16>

// For few rows, the producer stores its result again, times the gains. The weights stay as they are.
// CHECK-LABEL: @rms_norm
// CHECK: %[[W:.*]] = graph.constant "w" dense
// CHECK: %[[GAIN:.*]] = graph.constant {{.*}} tensor<256xf32>
// CHECK: %[[X:.*]]:3 = graph.fused_region(%arg0, %arg1, %[[GAIN]])
// CHECK: graph.store %{{.*}} to 1[256*i0 + i1]
// CHECK: %[[PART:.*]] = graph.row_reduce sum %{{.*}} every 32
// CHECK: graph.store %[[PART]] to 2[seq*floordiv(i1, 32) + i0] where [{{.*}}] {graph.statistic}
// CHECK-NOT: graph.rows
// CHECK: %[[BACK:.*]] = graph.constant dense<4.000000e+00>
// CHECK: graph.fused_region(%[[X]]#1, %[[W]], %[[X]]#2, %[[BACK]])
// CHECK: %[[TERM:.*]] = graph.load 2[seq*i1 + i0] where [-i1 + 7]
// CHECK: graph.row_reduce sum %[[TERM]] :
// CHECK: math.rsqrt
func.func @rms_norm(%a: !a, %first: !first) -> !a {
  %gain = graph.constant dense<3.0> : tensor<256xf16>
  %w = graph.constant "w" dense<0.5> : tensor<256x16xf16>
  %x = graph.matmul(%a, %first) over [seq, 256] depth 16 a <0[0] by [16, 1]> b <1[0] by [256, 1]>
      : (!a, !first) -> !x {
  ^bb0(%sum: f32):
    graph.store %sum to 0[256*i0 + i1] : f32
  }
  %n = graph.rows(%x, %gain) over [seq, 256] : (!x, !gain) -> !x {
    %e = graph.load 0[256*i0 + i1] : f32
    %square = arith.mulf %e, %e : f32
    %sum = graph.row_reduce sum %square : f32
    %width = arith.constant 256.0 : f32
    %mean = arith.divf %sum, %width : f32
    %epsilon = arith.constant 1.0e-5 : f32
    %padded = arith.addf %mean, %epsilon : f32
    %factor = math.rsqrt %padded : f32
    %unit = arith.mulf %e, %factor : f32
    %g = graph.load 1[i1] : f32
    %scaled = arith.mulf %g, %unit : f32
    graph.store %scaled to 0[256*i0 + i1] : f32
  }
  %y = graph.matmul(%n, %w) over [seq, 16] depth 256 a <0[0] by [256, 1]> b <1[0] by [16, 1]>
      : (!x, !second) -> !a {
  ^bb0(%sum: f32):
    graph.store %sum to 0[16*i0 + i1] : f32
  }
  return %y : !a
}

// The consumer gets centred weights, and stores what the last product needs to rebuild the norm.
// CHECK-LABEL: @post_norm
// CHECK: %[[W:.*]] = graph.constant "w.normed" {{.*}} tensor<16x256xf16>
// CHECK: %[[X:.*]]:3 = graph.fused_region(%arg0, %arg1)
// CHECK-COUNT-2: every 32
// CHECK-NOT: graph.rows
// CHECK: %[[H:.*]]:2 = graph.fused_region(%[[X]]#0, %[[W]], %[[X]]#1, %[[X]]#2, {{.*}} b <1[0] by [1, 256]>
// CHECK: graph.store %{{.*}} to 1[2*i0] {graph.statistic}
// CHECK: graph.store %{{.*}} to 1[2*i0 + 1] {graph.statistic}
// CHECK: graph.fused_region(%[[H]]#0, %arg1, %[[X]]#0, %[[H]]#1,
// CHECK-NOT: graph.row_reduce
// CHECK: return
func.func @post_norm(%a: !a, %first: !first) -> !x {
  %w = graph.constant "w" dense<0.5> : tensor<256x16xf16>
  %x = graph.matmul(%a, %first) over [seq, 256] depth 16 a <0[0] by [16, 1]> b <1[0] by [256, 1]>
      : (!a, !first) -> !x {
  ^bb0(%sum: f32):
    graph.store %sum to 0[256*i0 + i1] : f32
  }
  %n = graph.rows(%x) over [seq, 256] : (!x) -> !x {
    %e = graph.load 0[256*i0 + i1] : f32
    %share = arith.constant 0.00390625 : f32
    %sum = graph.row_reduce sum %e : f32
    %mean = arith.mulf %sum, %share : f32
    %centred = arith.subf %e, %mean : f32
    %square = arith.mulf %centred, %centred : f32
    %squares = graph.row_reduce sum %square : f32
    %variance = arith.mulf %share, %squares : f32
    %epsilon = arith.constant 1.0e-12 : f32
    %padded = arith.addf %epsilon, %variance : f32
    %deviation = math.sqrt %padded : f32
    %unit = arith.divf %centred, %deviation : f32
    graph.store %unit to 0[256*i0 + i1] : f32
  }
  %h = graph.matmul(%n, %w) over [seq, 16] depth 256 a <0[0] by [256, 1]> b <1[0] by [16, 1]>
      : (!x, !second) -> !a {
  ^bb0(%sum: f32):
    graph.store %sum to 0[16*i0 + i1] : f32
  }
  %y = graph.fused_region(%h, %first, %n) over [seq, 256] depth 16
      a <0[0] by [16, 1]> b <1[0] by [256, 1]> : (!a, !first, !x) -> !x {
  ^bb0(%sum: f32):
    %residual = graph.load 2[256*i0 + i1] : f32
    %both = arith.addf %sum, %residual : f32
    graph.store %both to 0[256*i0 + i1] : f32
  }
  return %y : !x
}
