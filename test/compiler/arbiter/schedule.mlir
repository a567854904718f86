// The arbiter as a pass.
// RUN: warpsmith-opt %s --graph-schedule='target=sm_90a force=wgmma-128x128x64-coop2' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,WGMMA
// RUN: warpsmith-opt %s --graph-schedule='target=sm_86 force=multistage-64x64x32-split2' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,MULTISTAGE
// RUN: not warpsmith-opt %s --graph-schedule=target=sm_70 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// UNKNOWN: error: unknown target 'sm_70'

!square = !graph.tensor<[2048, 2048] x f16>
!none = !graph.tensor<[0] x f16>

// CHECK-NOT: func.func
func.func @model(%a: !square, %none: !none) -> (!square, !none) {
  // A kernel is named for its op-kind and its first node.
  // CHECK:      tile.kernel @matmul_layers_0_fc(
  // WGMMA-SAME:   !tile.tensor_map<f16, rank 2,
  // WGMMA-SAME:   $sms
  // WGMMA:        tile.role 2 x 4 warps registers
  // WGMMA:          tile.work
  // WGMMA:            scf.for
  // WGMMA:              tile.mma {{.*}} -> !tile.pending<64x128xf32,
  // WGMMA-NEXT:         tile.await leaving 1
  // WGMMA-NEXT:         tile.release
  // WGMMA:            tile.copy_out
  // WGMMA:        tile.role 1 x 4 warps registers {{[0-9]+}} single
  // WGMMA:          tile.acquire
  // MULTISTAGE-SAME: counters = #sym.dim<1024>
  // MULTISTAGE:      tile.mma {{.*}} -> !tile.frag<64x64xf32,
  // MULTISTAGE:      %[[LAST:.*]] = tile.ticket
  // MULTISTAGE-NEXT: scf.if %[[LAST]]
  %y = graph.matmul(%a) over [2048, 2048] depth 2048 a <0[0] by [2048, 1]> b <0[0] by [1, 2048]>
      : (!square) -> !square {
  ^bb0(%sum: f32):
    graph.store %sum to 0[2048*i0 + i1] : f32
  } loc("/layers.0/fc")

  // An op with nothing to do gets no kernel.
  // CHECK-NOT: tile.kernel
  %z = graph.rows(%none) over [0] : (!none) -> !none {
    %x = graph.load 0[i0] : f32
    graph.store %x to 0[i0] : f32
  }
  return %y, %z : !square, !none
}
