!token = !graph.tensor<[1, 8, 1, 64] x f16>
!cache = !graph.tensor<[1, 1, 512, 64] x f16>
func.func @model(%token: !token, %cache: !cache) -> !token {
  %y = graph.attention(%token, %cache) over [1, 8, 1, 64] keys 512 depth 64
      q <0[64*i1] by [64, 1]> k <1[0] by [64, 1]> v <1[0] by [64, 1]>
      scale 0.125 : (!token, !cache) -> !token {
  ^bb0(%output: f32):
    graph.store %output to 0[64*i1 + i3] : f32
  }
  return %y : !token
}
