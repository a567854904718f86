// A stand-in for your own model, which may as well be an .onnx file.

!rows = !graph.tensor<[tokens, 1024] x f16>
!square = !graph.tensor<[1024, 1024] x f16>

func.func @main(%x: !rows {graph.name = "x"}, %w: !square {graph.name = "w"})
    -> (!rows {graph.name = "y"}) {
  %y = graph.dot %x, %w : !rows, !square -> !rows loc("projection")
  return %y : !rows
}
