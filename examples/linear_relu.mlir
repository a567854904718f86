// relu(x · w) in the graph dialect. Wherever the examples name this file, an .onnx file works too.

!x = !graph.tensor<[tokens, 256] x f16>
!w = !graph.tensor<[256, 512] x f16>
!y = !graph.tensor<[tokens, 512] x f16>

func.func @main(%x: !x {graph.name = "x"}, %w: !w {graph.name = "w"}) -> (!y {graph.name = "y"}) {
  %product = graph.dot %x, %w : !x, !w -> !y loc("linear")
  %y = graph.map(%sum = %product : f16) -> !y {
    %zero = arith.constant 0.0 : f32
    %positive = arith.maximumf %sum, %zero : f32
    graph.yield %positive : f32
  } loc("relu")
  return %y : !y
}
