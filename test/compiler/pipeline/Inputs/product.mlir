// Every extent is a symbol, so that `--dim` gives any product.
func.func @product(%a: !graph.tensor<[m, k] x f16>, %b: !graph.tensor<[k, n] x f16>)
    -> !graph.tensor<[m, n] x f16> {
  %y = graph.dot %a, %b : <[m, k] x f16>, <[k, n] x f16> -> <[m, n] x f16> loc("/fc/MatMul")
  return %y : !graph.tensor<[m, n] x f16>
}
