// RUN: warpsmith-opt %s --graph-fuse --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s

!x = !graph.tensor<[8, 8] x f16>

// CHECK: math.tanh {{.*}} loc("Tanh_2")
// CHECK: } loc(fused["MatMul_1", "Tanh_2"])
func.func @model(%x: !x) -> !x {
  %dot = graph.dot %x, %x : !x, !x -> !x loc("MatMul_1")
  %y = graph.map(%a = %dot : f16) -> !x {
    %r = math.tanh %a : f32
    graph.yield %r : f32
  } loc("Tanh_2")
  return %y : !x
}
