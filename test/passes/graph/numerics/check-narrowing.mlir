// RUN: warpsmith-opt %s --graph-fuse --graph-check-narrowing | FileCheck %s

// The product's sums may overflow. A copy cannot, and "own" was f16 before.
// CHECK: graph.fused_region
// CHECK: %[[SAME:.*]] = graph.check {{.*}} else "the result of node 'narrowed' holds "
// CHECK-NEXT: graph.store %[[SAME]]
// CHECK-NOT: graph.check
func.func @model(%x: !graph.tensor<[8, 8] x f16>)
    -> (!graph.tensor<[8, 8] x f16>, !graph.tensor<[8, 8] x f16>, !graph.tensor<[8, 8] x f16>)
    attributes {graph.narrowed = [loc("own")]} {
  %product = graph.dot %x, %x : <[8, 8] x f16>, <[8, 8] x f16> -> <[8, 8] x f16> loc("narrowed")
  %own = graph.dot %x, %product : <[8, 8] x f16>, <[8, 8] x f16> -> <[8, 8] x f16> loc("own")
  return %product, %own, %x
      : !graph.tensor<[8, 8] x f16>, !graph.tensor<[8, 8] x f16>, !graph.tensor<[8, 8] x f16>
}
