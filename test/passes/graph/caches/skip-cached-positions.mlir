// RUN: warpsmith-opt %s --graph-widen-caches --graph-form-kernels --graph-skip-cached-positions \
// RUN:   | FileCheck %s

!past = !graph.tensor<[2, past, 8] x f16>
!new = !graph.tensor<[2, seq, 8] x f16>
!present = !graph.tensor<[2, past + seq, 8] x f16>

// CHECK-LABEL: @cache
// CHECK-NEXT: graph.rows{{.*}} over [2, "$apart"*past + seq, 8]
func.func @cache(%past: !past, %new: !new) -> !present {
  %present = graph.concat %past, %new axis 1 : !past, !new -> !present
  return %present : !present
}

// The scan must still run over the old positions.
// CHECK-LABEL: @other_result
// CHECK-NEXT: graph.rows{{.*}} over [2, past + seq, 8]
func.func @other_result(%past: !past, %new: !new) -> (!present, !present) {
  %present = graph.concat %past, %new axis 1 : !past, !new -> !present
  %sums = graph.scan %present axis 2 : !present
  return %present, %sums : !present, !present
}
