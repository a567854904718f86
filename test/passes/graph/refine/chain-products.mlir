// RUN: sed s/ROWS/65536/g %s | warpsmith-opt --graph-chain-products | FileCheck %s
// RUN: sed s/ROWS/1024/g %s | warpsmith-opt --graph-chain-products | FileCheck %s --check-prefix=FEW

!narrow = !graph.tensor<[ROWS, 64] x f16>
!wide = !graph.tensor<[ROWS, 256] x f16>

// CHECK-LABEL: @bottleneck
// CHECK: graph.fused_region(%arg0, {{.*}} over [65536, 256] depth 64 a <0[0] {{.*}} window
// CHECK-SAME: chain <depth 192 b <2[0] by [1, 192]>> b <1[0] by [1, 64]> {{.*}} prologue {
// CHECK-NEXT: ^bb0(%[[SUM:.*]]: f32)
// CHECK-NEXT: %[[SIZE:.*]] = math.absf %[[SUM]]
// CHECK-NEXT: graph.yield %[[SIZE]]
// Too few rows would leave most of the card idle.
// FEW-NOT: chain
func.func @bottleneck(%x: !narrow) -> !wide {
  %w = graph.constant dense<1.0> : tensor<64x192xf16>
  %v = graph.constant dense<1.0> : tensor<256x64xf16>
  %between = graph.fused_region(%x, %w) over [ROWS, 64] depth 192
      a <0[0] by [64*ROWS, 1] window <64 of 64 [<ROWS by 64 taps 3 stride 1 dilation 1 pad 1, 1>]>>
      b <1[0] by [1, 192]> : (!narrow, !graph.tensor<[64, 192] x f16>) -> !narrow {
  ^bb0(%sum: f32):
    %size = math.absf %sum : f32
    graph.store %size to 0[64*i0 + i1] : f32
  }
  %y = graph.matmul(%between, %v) over [ROWS, 256] depth 64 a <0[0] by [64, 1]> b <1[0] by [1, 64]>
      : (!narrow, !graph.tensor<[256, 64] x f16>) -> !wide {
  ^bb0(%sum: f32):
    graph.store %sum to 0[256*i0 + i1] : f32
  }
  return %y : !wide
}
