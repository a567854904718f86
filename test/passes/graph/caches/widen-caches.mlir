// RUN: warpsmith-opt %s --graph-widen-caches | FileCheck %s
// RUN: warpsmith-opt %s --graph-widen-caches --graph-form-kernels | FileCheck %s --check-prefix=FORMED
// RUN: not warpsmith-opt %s --graph-widen-caches=device-length 2>&1 | FileCheck %s --check-prefix=DEVICE

!past = !graph.tensor<[2, past, 8] x f16>
!new = !graph.tensor<[2, seq, 8] x f16>
!present = !graph.tensor<[2, past + seq, 8] x f16>

// The output keeps its type until a kernel stores it.
// CHECK-LABEL: @cache
// CHECK-SAME: (%arg0: !graph.tensor<[2, "$past_room", 8] x f16>
// CHECK-SAME: -> (!graph.tensor<[2, past + seq, 8] x f16> {graph.grows = 0 : i32})
// CHECK-SAME: graph.cache = #sym.dims<[past, past + seq]>
// CHECK-NEXT: graph.slice %arg0 {{.*}} -> <[2, past, 8] x f16>
// FORMED: -> (!graph.tensor<[2, "$room", 8] x f16> {graph.grows = 0 : i32})
func.func @cache(%past: !past, %new: !new) -> !present {
  %present = graph.concat %past, %new axis 1 : !past, !new -> !present
  return %present : !present
}

// CHECK-LABEL: @appends_to_no_input
// CHECK-NOT: graph.grows
// DEVICE: error: {{.*}} no output appends rows to an input of dynamic length
func.func @appends_to_no_input(%past: !past, %new: !new) -> !present {
  %sums = graph.scan %past axis 1 : !past
  %present = graph.concat %sums, %new axis 1 : !past, !new -> !present
  return %present : !present
}
