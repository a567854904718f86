// The planner alone. products.mlir and rows.mlir test it further, through all of `--graph-fuse`.

// RUN: warpsmith-opt %s --graph-form-kernels | FileCheck %s
// RUN: warpsmith-opt %s --graph-form-kernels=row-epilogues=false | FileCheck %s --check-prefix=APART
// RUN: warpsmith-opt %root/test/corpus/Inputs/attention.mlir --graph-form-kernels \
// RUN:   | FileCheck %s --check-prefix=ATTENTION
// RUN: warpsmith-opt %root/test/corpus/Inputs/attention.mlir --graph-form-kernels=attention=false \
// RUN:   | FileCheck %s --check-prefix=PRODUCTS --implicit-check-not=graph.attention

// ATTENTION: attributes {graph.unaligned}
// ATTENTION-NEXT: graph.attention
// PRODUCTS: graph.fused_region
// PRODUCTS: graph.rows
// PRODUCTS: graph.matmul

!x = !graph.tensor<[seq, 64] x f16>
!w = !graph.tensor<[64, 64] x f16>

// Work joins the product before it. Work in front of a product is left to a later pass.
// CHECK: %[[A:.*]] = graph.rows(%arg0) over [seq, 64]
// CHECK: math.absf
// CHECK: graph.fused_region(%[[A]], %arg1)
// CHECK-NEXT: ^bb0
// CHECK-NEXT: graph.row_reduce max
// CHECK-NOT: graph.rows
// APART: %[[P:.*]] = graph.matmul
// APART: graph.rows(%[[P]])
func.func @model(%x: !x, %w: !w) -> !graph.tensor<[seq, 1] x f16> {
  %size = graph.map(%a = %x : f16) -> !x {
    %r = math.absf %a : f32
    graph.yield %r : f32
  }
  %dot = graph.dot %size, %w : !x, !w -> !x
  %y = graph.reduce max %dot axis 1 : !x -> <[seq, 1] x f16>
  return %y : !graph.tensor<[seq, 1] x f16>
}
