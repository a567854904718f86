// The first product is stored with a large offset, which costs it bits. The last input is unused.
!m = !graph.tensor<[32, 32] x f16>
func.func @model(%x: !m {graph.name = "x"}, %w: !m {graph.name = "w"}, %v: !m {graph.name = "v"}) -> !m {
  %first = graph.dot %x, %w : !m, !m -> !m
  %raised = graph.map(%e = %first : f16) -> !m {
    %offset = arith.constant 200.0 : f32
    %sum = arith.addf %e, %offset : f32
    graph.yield %sum : f32
  }
  %turned = graph.transpose %raised [1, 0] : !m -> !m
  %lowered = graph.map(%a = %raised : f16, %b = %turned : f16) -> !m {
    %difference = arith.subf %a, %b : f32
    graph.yield %difference : f32
  }
  %second = graph.dot %lowered, %w : !m, !m -> !m
  return %second : !m
}
