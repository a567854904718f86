// RUN: warpsmith-opt %s --graph-fuse=caches | FileCheck %s

!cache = !graph.tensor<[40, 8] x f16>
!row = !graph.tensor<[1, 8] x f16>
!at = !graph.tensor<[1, 8] x i64>

// CHECK-LABEL: @static
// CHECK-SAME: {graph.grows = 0 : i32}
// CHECK-NEXT: graph.rows(%arg0) over [320*"$apart"]
// CHECK: in_place
func.func @static(%cache: !cache, %row: !row, %at: !at) -> (!cache, !row) {
  %next = graph.scatter %row into %cache[%at : i64, axis 1] : !row -> !cache
  %top = graph.reduce max %next axis 0 : !cache -> !row
  return %next, %top : !cache, !row
}

// An update in place would change what another kernel reads.
// CHECK-LABEL: @read_again
// CHECK-NOT: {{graph.grows|apart}}
func.func @read_again(%cache: !cache, %row: !row, %at: !at) -> (!cache, !row, !row) {
  %next = graph.scatter %row into %cache[%at : i64, axis 1] : !row -> !cache
  %old = graph.reduce max %cache axis 0 : !cache -> !row
  %top = graph.reduce max %next axis 0 : !cache -> !row
  return %next, %old, %top : !cache, !row, !row
}
