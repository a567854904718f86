// Windows that no product absorbs are guarded loads. They are zero outside the operand, even where
// that is computed and would not be.
// RUN: warpsmith check %s --target sm_90a --device sim --dim n=5 | FileCheck %s

// CHECK: PASS output0
// CHECK: PASS output1
func.func @model(%x: !graph.tensor<[2, n, 6, 3] x f32>)
    -> (!graph.tensor<[2, n, 2, 2, 2, 4] x f32>, !graph.tensor<[2, n, 3, 3, 3] x f32>) {
  %cosines = graph.map(%a = %x : f32) -> <[2, n, 6, 3] x f32> {
    %cosine = math.cos %a : f32
    graph.yield %cosine : f32
  }
  %phased = graph.unfold %cosines strides [1, 2] dilations [1, 3] before [1 - i0, -1] after [i0, 2]
      : <[2, n, 6, 3] x f32> -> <[2, n, 2, 2, 2, 4] x f32>
  %loaded = graph.unfold %x strides [2] dilations [1] before [1] after [1]
      : <[2, n, 6, 3] x f32> -> <[2, n, 3, 3, 3] x f32>
  return %phased, %loaded : !graph.tensor<[2, n, 2, 2, 2, 4] x f32>, !graph.tensor<[2, n, 3, 3, 3] x f32>
}
