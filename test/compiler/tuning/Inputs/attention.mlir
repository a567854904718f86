!x = !graph.tensor<[1, 64, 64] x f16>

func.func @attention(%x: !x) -> !x {
  %y = graph.attention(%x) over [1, 64, 64] keys 64 depth 64
      q <0[0] by [64, 1]> k <0[0] by [64, 1]> v <0[0] by [64, 1]> scale 0.125 : (!x) -> !x {
  ^bb0(%output: f32):
    graph.store %output to 0[64*i1 + i2] : f32
  } loc("attention")
  return %y : !x
}
