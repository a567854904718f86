// Llama's gated product, with a dynamic number of tokens.

!x = !graph.tensor<[seq, 2048] x bf16>
!w = !graph.tensor<[8192, 2048] x bf16>
!wt = !graph.tensor<[2048, 8192] x bf16>
!y = !graph.tensor<[seq, 8192] x bf16>

func.func @main(%x: !x {graph.name = "x"}, %wg: !w {graph.name = "wg"}, %wu: !w {graph.name = "wu"})
    -> (!y {graph.name = "y"}) attributes {graph.ranges = {seq = array<i64: 512, 8192>}} {
  %wgt = graph.transpose %wg [1, 0] : !w -> !wt loc("swiglu")
  %wut = graph.transpose %wu [1, 0] : !w -> !wt loc("swiglu")
  %gates = graph.dot %x, %wgt : !x, !wt -> !y loc("swiglu")
  %ups = graph.dot %x, %wut : !x, !wt -> !y loc("swiglu")
  %y = graph.map(%gate = %gates : bf16, %up = %ups : bf16) -> !y {
    %one = arith.constant 1.0 : f32
    %negated = arith.negf %gate : f32
    %exp = math.exp %negated : f32
    %divisor = arith.addf %one, %exp : f32
    %silu = arith.divf %gate, %divisor : f32
    %v = arith.mulf %silu, %up : f32
    graph.yield %v : f32
  } loc("swiglu")
  return %y : !y
}
