!x = !graph.tensor<[16, 32] x f32>
!w = !graph.tensor<[32, 32] x f32>

// Three layers that compute the same thing.
func.func @layers(%x: !x, %w1: !w, %w2: !w, %w3: !w) -> !x {
  %h1 = graph.dot %x, %w1 : !x, !w -> !x loc("first")
  %h2 = graph.dot %h1, %w2 : !x, !w -> !x loc("second")
  %h3 = graph.dot %h2, %w3 : !x, !w -> !x loc("third")
  return %h3 : !x
}
