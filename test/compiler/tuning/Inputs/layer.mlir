!x = !graph.tensor<[32, 32] x f16>

func.func @layer(%x: !x, %w: !x) -> !x {
  %wt = graph.transpose %w [1, 0] : !x -> !x
  %h = graph.dot %x, %wt : !x, !x -> !x loc("layer")
  %y = graph.map(%sum = %h : f16) -> !x {
    %active = math.tanh %sum : f32
    graph.yield %active : f32
  } loc("activation")
  return %y : !x
}
