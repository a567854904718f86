// `--explain` gives the reason of the rule that kept two kernels apart.

// RUN: warpsmith compile %s --target sm_80 --explain -o %t.ws | FileCheck %s
// RUN: warpsmith compile %s --target sm_80 --explain -o %t.ws --quantize int8 \
// RUN:   | FileCheck %s --check-prefix=QUANTIZED

// CHECK-DAG: not fused with matmul_wide: its N is 264, and beyond 256 each tile would repeat this
// CHECK-DAG: not fused with matmul_narrow: this kernel's results have other uses
// CHECK-DAG: not fused with matmul_summed: it multiplies this result, and a prologue cannot reduce
// CHECK-DAG: not fused with matmul_converted: its left factor must be a strided, aligned matrix
// CHECK-DAG: not fused with {{.*}}_up: as a gated pair they would not store this result
// QUANTIZED: not fused with {{.*}}_narrow: it is a quantised product, and those have no prologue

!x = !graph.tensor<[16, 16] x f16>
!wide = !graph.tensor<[16, 264] x f16>

func.func @model(%x: !x, %y: !x, %z: !x, %w: !wide, %ids: !graph.tensor<[16, 16] x i64>)
    -> (!wide, !x, !x, !x, !x, !x, !x) {
  %size = graph.map(%a = %x : f16) -> !x {
    %r = math.absf %a : f32
    graph.yield %r : f32
  } loc("size")
  %wide = graph.dot %size, %w : !x, !wide -> !wide loc("wide")

  %bent = graph.map(%a = %y : f16) -> !x {
    %r = math.tanh %a : f32
    graph.yield %r : f32
  } loc("bent")
  %weights = graph.constant "weights" dense<0.5> : tensor<16x16xf16>
  %narrow = graph.dot %bent, %weights : !x, !x -> !x loc("narrow")

  %sums = graph.scan %z axis 1 : !x loc("sums")
  %summed = graph.dot %sums, %y : !x, !x -> !x loc("summed")

  %floats = graph.map(%id = %ids : i64) -> !x {
    %r = arith.sitofp %id : i64 to f32
    graph.yield %r : f32
  } loc("floats")
  %converted = graph.dot %floats, %y : !x, !x -> !x loc("converted")

  %gate = graph.dot %x, %y : !x, !x -> !x loc("gate")
  %up = graph.dot %x, %z : !x, !x -> !x loc("up")
  %both = graph.map(%g = %gate : f16, %u = %up : f16) -> !x {
    %r = arith.mulf %g, %u : f32
    graph.yield %r : f32
  } loc("up")
  return %wide, %bent, %narrow, %summed, %converted, %gate, %both : !wide, !x, !x, !x, !x, !x, !x
}
