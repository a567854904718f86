// RUN: warpsmith-opt %s --graph-move-length-to-device | FileCheck %s

!cache = !graph.tensor<[capacity, 8] x f16>
!used = !graph.tensor<[past + 1, 8] x f16>

// Kernels use the true length, and the intermediate has room for the longest.
// CHECK-LABEL: @cache
// CHECK-SAME: %arg1: !graph.tensor<[1] x i64> {graph.name = "past_length"}
// CHECK-NEXT: graph.rows(%arg0) over ["$length" + 1, 8] {{.*}} -> !graph.tensor<["$longest" + 1, 8] x f16>
func.func @cache(%past: !cache) -> (!cache {graph.grows = 0 : i32})
    attributes {graph.cache = #sym.dims<[past, past + 1]>,
                graph.ranges = {past = array<i64: 0, 63>, capacity = array<i64: 1, 64>}} {
  %used = graph.rows(%past) over [past + 1, 8] : (!cache) -> !used {
    %x = graph.load 0[8*i0 + i1] : f32
    graph.store %x to 0[8*i0 + i1] : f32
  }
  %present = graph.rows(%used) over [past + 1, 8] : (!used) -> !cache {
    %x = graph.load 0[8*i0 + i1] : f32
    graph.store %x to 0[8*i0 + i1] : f32
  }
  return %present : !cache
}

// CHECK-LABEL: @no_cache
// CHECK-NOT: length
func.func @no_cache(%x: !used) -> !used {
  return %x : !used
}
