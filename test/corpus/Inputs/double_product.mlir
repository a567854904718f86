// A product that no tensor-core schedule takes, for the generic tier.

!square = !graph.tensor<[512, 512] x f64>

func.func @main(%a: !square {graph.name = "a"}, %b: !square {graph.name = "b"})
    -> (!square {graph.name = "c"}) {
  %c = graph.dot %a, %b : !square, !square -> !square loc("doubles")
  return %c : !square
}
