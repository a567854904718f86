// BERT's feed-forward block: a bias and GELU in one epilogue, a residual in the other.

!x = !graph.tensor<[4096, 768] x f16>
!hidden = !graph.tensor<[4096, 3072] x f16>
!wide = !graph.tensor<[768, 3072] x f16>
!tall = !graph.tensor<[3072, 768] x f16>
!bias = !graph.tensor<[1, 3072] x f16>

func.func @main(%x: !x {graph.name = "x"}, %w1: !tall {graph.name = "w1"},
                %b1: !bias {graph.name = "b1"}, %w2: !wide {graph.name = "w2"})
    -> (!x {graph.name = "y"}) {
  %w1t = graph.transpose %w1 [1, 0] : !tall -> !wide loc("gelu")
  %up = graph.dot %x, %w1t : !x, !wide -> !hidden loc("gelu")
  %biases = graph.broadcast %b1 : !bias -> !hidden loc("gelu")
  %hidden = graph.map(%sum = %up : f16, %bias = %biases : f16) -> !hidden {
    %half = arith.constant 0.5 : f32
    %root = arith.constant 0.70710678 : f32
    %v = arith.addf %sum, %bias : f32
    %scaled = arith.mulf %v, %root : f32
    %erf = math.erf %scaled : f32
    %centred = arith.mulf %erf, %half : f32
    %share = arith.addf %centred, %half : f32
    %gelu = arith.mulf %v, %share : f32
    graph.yield %gelu : f32
  } loc("gelu")
  %w2t = graph.transpose %w2 [1, 0] : !wide -> !tall loc("residual")
  %down = graph.dot %hidden, %w2t : !hidden, !tall -> !x loc("residual")
  %y = graph.map(%sum = %down : f16, %skip = %x : f16) -> !x {
    %v = arith.addf %sum, %skip : f32
    graph.yield %v : f32
  } loc("residual")
  return %y : !x
}
