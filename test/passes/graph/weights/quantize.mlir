// RUN: warpsmith-opt %s --graph-quantize=format=int8 2> %t | FileCheck %s
// RUN: FileCheck %s --check-prefix=SAID < %t
// RUN: warpsmith-opt %s --graph-quantize=format=fp8 | FileCheck %s --check-prefix=FP8
// RUN: warpsmith-opt %s --graph-quantize='format=int4 keep=w=fp8' | FileCheck %s --check-prefix=FP8
// RUN: not warpsmith-opt %s --graph-quantize=format=int3 2>&1 | FileCheck %s --check-prefix=FORMAT
// RUN: sed 's/dense<0.5>/dense<0x7C00>/' %s | not warpsmith-opt --graph-quantize=format=int8 2>&1 \
// RUN:   | FileCheck %s --check-prefix=INFINITE

// SAID: remark: int8 takes 1 weight matrix from
// SAID: remark: --quantize leaves the products whose right factor is computed at run time: second
// FORMAT: error: 'int3' is not a format to quantise to
// INFINITE: error: weight 'w' holds inf, which cannot be quantised

!x = !graph.tensor<[16, 16] x f16>

// CHECK: graph.constant "w" {{.*}} tensor<16x16xi8>
// CHECK: arith.sitofp
// CHECK: %[[W:.*]] = graph.transpose
// CHECK-NEXT: %[[FIRST:.*]] = graph.dot %arg0, %[[W]]
// CHECK-NEXT: graph.dot %[[FIRST]], %arg0
// FP8: graph.constant "w" {{.*}} tensor<16x16xf8E4M3FN>
// FP8: graph.reduce max
// FP8-NOT: graph.dot %arg0
func.func @model(%x: !x) -> !x {
  %w = graph.constant "w" dense<0.5> : tensor<16x16xf16>
  %first = graph.dot %x, %w : !x, !x -> !x loc("first")
  %second = graph.dot %first, %x : !x, !x -> !x loc("second")
  return %second : !x
}
