!x = !graph.tensor<[8192, 8192] x f16>

func.func @main(%x: !x {graph.name = "x"}) -> (!x {graph.name = "y"}) {
  %y = graph.transpose %x [1, 0] : !x -> !x loc("transpose")
  return %y : !x
}
