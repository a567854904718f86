!past = !graph.tensor<[2, past, 8] x f32>
!new = !graph.tensor<[2, seq, 8] x f32>
!all = !graph.tensor<[2, past + seq, 8] x f32>
func.func @model(%past: !past {graph.name = "past"}, %x: !new {graph.name = "x"}) -> !all {
  %new = graph.map(%v = %x : f32) -> !new {
    %e = math.exp %v : f32
    graph.yield %e : f32
  }
  %all = graph.concat %past, %new axis 1 : !past, !new -> !all
  return %all : !all
}
