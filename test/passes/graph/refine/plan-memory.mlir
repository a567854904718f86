// RUN: warpsmith-opt %s --graph-fuse --graph-plan-memory | FileCheck %s
// RUN: warpsmith-opt %s --graph-fuse --graph-plan-memory=reuse=false | FileCheck %s --check-prefix=APART

!x = !graph.tensor<[seq, 128] x f16>

// The third tensor takes the place of the first, and the output is not in the workspace.
// CHECK: graph.workspace = #sym.dim<512*seq>
// CHECK: graph.offsets = #sym.dims<[0]>
// CHECK: graph.offsets = #sym.dims<[256*seq]>
// CHECK: graph.offsets = #sym.dims<[0]>
// CHECK: graph.offsets = #sym.dims<[-1]>

// APART: graph.workspace = #sym.dim<768*seq>
// APART: graph.offsets = #sym.dims<[512*seq]>
func.func @chain(%x: !x, %w: !graph.tensor<[128, 128] x f16>) -> !x {
  %a = graph.dot %x, %w : !x, <[128, 128] x f16> -> !x
  %b = graph.dot %a, %w : !x, <[128, 128] x f16> -> !x
  %c = graph.dot %b, %w : !x, <[128, 128] x f16> -> !x
  %d = graph.dot %c, %w : !x, <[128, 128] x f16> -> !x
  return %d : !x
}

// CHECK: @rounded{{.*}}graph.workspace = #sym.dim<256*floordiv(seq + 63, 64)>
func.func @rounded(%x: !graph.tensor<[seq] x f32>) -> !graph.tensor<[seq] x f32> {
  %a = graph.scan %x axis 0 : <[seq] x f32>
  %b = graph.scan %a axis 0 : <[seq] x f32>
  return %b : !graph.tensor<[seq] x f32>
}
