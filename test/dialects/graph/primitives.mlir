// Every primitive prints as it was written.
// RUN: warpsmith-opt %s | warpsmith-opt | FileCheck %s

// CHECK-LABEL: func @compute(%arg0: !graph.tensor<[seq, 2] x f16> {graph.name = "x"})
// CHECK-SAME: graph.ranges = {past = array<i64: 0, 1024>, seq = array<i64: 1, 512>}
// CHECK-SAME: #graph.require<past + seq at_most 1024, "the table has 1024 rows">
func.func @compute(%x: !graph.tensor<[seq, 2] x f16> {graph.name = "x"}) attributes {
    graph.ranges = {past = array<i64: 0, 1024>, seq = array<i64: 1, 512>},
    graph.requires = [#graph.require<seq + past at_most 1024, "the table has 1024 rows">]} {
  // CHECK: graph.constant "fc.weight" dense<{{.*}}> : tensor<2x1xf16>
  %w = graph.constant "fc.weight" dense<[[0.5], [-1.0]]> : tensor<2x1xf16>
  // CHECK: graph.iota : <[seq] x i64>
  %positions = graph.iota : <[seq] x i64>
  // CHECK: graph.extent past + seq : <[] x i64>
  %total = graph.extent past + seq : <[] x i64>
  // CHECK: graph.map(%[[A:.*]] = %arg0 : f16, %[[B:.*]] = %arg0 : f16) -> <[seq, 2] x f16> {
  // CHECK-NEXT: arith.addf %[[A]], %[[B]] : f32
  %y = graph.map(%a = %x : f16, %b = %x : f16) -> <[seq, 2] x f16> {
    %sum = arith.addf %a, %b : f32
    graph.yield %sum : f32
  }
  // CHECK: graph.reduce sum %arg0 axis 1 : <[seq, 2] x f16> -> <[seq, 1] x f32>
  %sum = graph.reduce sum %x axis 1 : <[seq, 2] x f16> -> <[seq, 1] x f32>
  // CHECK: graph.scan %arg0 axis 0 : <[seq, 2] x f16>
  %running = graph.scan %x axis 0 : <[seq, 2] x f16>
  // CHECK: graph.dot %arg0, %{{.*}} : <[seq, 2] x f16>, <[2, 1] x f16> -> <[seq, 1] x f16>
  %dot = graph.dot %x, %w : <[seq, 2] x f16>, <[2, 1] x f16> -> <[seq, 1] x f16>
  return
}

// CHECK-LABEL: func @move
func.func @move(%table: !graph.tensor<[512, 64] x f16>, %id: !graph.tensor<[seq] x i64>) {
  // CHECK: graph.reshape %arg1 : <[seq] x i64> -> <[seq, 1] x i64>
  %column = graph.reshape %id : <[seq] x i64> -> <[seq, 1] x i64>
  // CHECK: graph.broadcast %{{.*}} : <[seq, 1] x i64> -> <[seq, 64] x i64>
  %ids = graph.broadcast %column : <[seq, 1] x i64> -> <[seq, 64] x i64>
  // CHECK: graph.gather %arg0[%{{.*}} : i64, axis 1] : <[512, 64] x f16> -> <[seq, 64] x f16>
  %rows = graph.gather %table[%ids : i64, axis 1] : <[512, 64] x f16> -> <[seq, 64] x f16>
  // CHECK: graph.scatter %{{.*}} into %arg0[%{{.*}} : i64, axis 1] : <[seq, 64] x f16> -> <[512, 64] x f16>
  %new = graph.scatter %rows into %table[%ids : i64, axis 1] : <[seq, 64] x f16> -> <[512, 64] x f16>
  // CHECK: graph.scatter sum %{{.*}} into %arg0[%{{.*}} : i64, axis 1] : <[seq, 64] x f16> -> <[512, 64] x f16>
  %added = graph.scatter sum %rows into %table[%ids : i64, axis 1] : <[seq, 64] x f16> -> <[512, 64] x f16>
  // CHECK: graph.transpose %{{.*}} [1, 0] : <[seq, 64] x f16> -> <[64, seq] x f16>
  %t = graph.transpose %rows [1, 0] : <[seq, 64] x f16> -> <[64, seq] x f16>
  // CHECK: graph.concat %arg0, %{{.*}} axis 0 : <[512, 64] x f16>, <[seq, 64] x f16> -> <[seq + 512, 64] x f16>
  %both = graph.concat %table, %rows axis 0 : <[512, 64] x f16>, <[seq, 64] x f16> -> <[512 + seq, 64] x f16>
  // CHECK: graph.slice %{{.*}} from [seq, 63] by [1, -2] : <[seq + 512, 64] x f16> -> <[512, 32] x f16>
  %odd = graph.slice %both from [seq, 63] by [1, -2] : <[seq + 512, 64] x f16> -> <[512, 32] x f16>
  // CHECK: graph.unfold %{{.*}} strides [2] dilations [1] before [1] after [1] : <[512, 32] x f16> -> <[256, 3, 32] x f16>
  %windows = graph.unfold %odd strides [2] dilations [1] before [1] after [1] : <[512, 32] x f16> -> <[256, 3, 32] x f16>
  return
}
