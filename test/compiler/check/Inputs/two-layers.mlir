func.func @model(%x: !graph.tensor<[seq, 32] x f16> {graph.name = "x"},
                 %w: !graph.tensor<[32, 32] x f16> {graph.name = "w"})
    -> (!graph.tensor<[seq, 32] x f16> {graph.name = "y"}) {
  %hidden = graph.dot %x, %w : <[seq, 32] x f16>, <[32, 32] x f16> -> <[seq, 32] x f16> loc("first")
  %y = graph.dot %hidden, %w : <[seq, 32] x f16>, <[32, 32] x f16> -> <[seq, 32] x f16> loc("second")
  return %y : !graph.tensor<[seq, 32] x f16>
}
