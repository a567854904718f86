// Causal attention with heads of 128.

!heads = !graph.tensor<[heads, tokens, 128] x bf16>

func.func @main(%q: !heads, %k: !heads, %v: !heads) -> !heads {
  %y = graph.attention(%q, %k, %v) over [heads, tokens, 128] keys tokens depth 128
      q <0[128*tokens*i0] by [128, 1]> k <1[128*tokens*i0] by [128, 1]>
      v <2[128*tokens*i0] by [128, 1]> scale 0.088388348 where [i1 - i2]
      : (!heads, !heads, !heads) -> !heads {
  ^bb0(%output: f32):
    graph.store %output to 0[128*(tokens*i0 + i1) + i2] : f32
  } loc("causal")
  return %y : !heads
}
