// RUN: warpsmith-opt %s --graph-copy-pasts | FileCheck %s

!past = !graph.tensor<["$past_room", 8] x f16>
!x = !graph.tensor<[seq, 8] x f16>
!w = !graph.tensor<[8, 8] x f16>
!present = !graph.tensor<["$room", 8] x f16>

// CHECK-LABEL: @product
// CHECK-NEXT: %[[OLD:.*]] = graph.rows(%arg0) over ["$apart"*past, 8]
// CHECK: graph.matmul(%arg1, %arg2, %[[OLD]]){{.*}}graph.appends = array<i32: 2>
func.func @product(%past: !past, %x: !x, %w: !w) -> (!present {graph.grows = 0 : i32})
    attributes {graph.cache = #sym.dims<[past, past + seq]>} {
  %present = graph.matmul(%x, %w) over [seq, 8] depth 8 a <0[0] by [8, 1]> b <1[0] by [8, 1]>
      : (!x, !w) -> !present {
  ^bb0(%sum: f32):
    graph.store %sum to 0[8*past + 8*i0 + i1] : f32
  }
  return %present : !present
}

// A rows op copies the old positions itself.
// CHECK-LABEL: @rows
// CHECK-NEXT: graph.rows(%arg0) over [past + seq, 8]
// CHECK-NOT: graph.rows
func.func @rows(%past: !past) -> (!present {graph.grows = 0 : i32})
    attributes {graph.cache = #sym.dims<[past, past + seq]>} {
  %present = graph.rows(%past) over [past + seq, 8] : (!past) -> !present {
    %old = graph.load 0[8*i0 + i1] where [past - 1 - i0] : f32
    graph.store %old to 0[8*i0 + i1] : f32
  }
  return %present : !present
}
