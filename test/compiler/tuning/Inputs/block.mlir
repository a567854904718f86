// One op of each kind: causal attention, a gated product, a product with an epilogue, a bare
// product, and a reduction along rows that are too long to join it.

!x = !graph.tensor<[32, 32] x f16>
!column = !graph.tensor<[32, 1] x f16>
!wide = !graph.tensor<[32, 320] x f16>
!tokens = !graph.tensor<[32] x i64>
!down = !graph.tensor<[32, 1] x i64>
!across = !graph.tensor<[1, 32] x i64>
!positions = !graph.tensor<[32, 32] x i64>

func.func @block(%q: !x, %k: !x, %v: !x, %wg: !x, %wu: !x, %wd: !x, %head: !wide) -> !column {
  %kt = graph.transpose %k [1, 0] : !x -> !x
  %raw = graph.dot %q, %kt : !x, !x -> !x loc("scores")
  %tokens = graph.iota : !tokens
  %down = graph.reshape %tokens : !tokens -> !down
  %across = graph.reshape %tokens : !tokens -> !across
  %queries = graph.broadcast %down : !down -> !positions
  %keys = graph.broadcast %across : !across -> !positions
  %scores = graph.map(%s = %raw : f16, %query = %queries : i64, %key = %keys : i64) -> !x {
    %never = arith.constant 0xFF800000 : f32
    %seen = arith.cmpi sle, %key, %query : i64
    %masked = arith.select %seen, %s, %never : f32
    graph.yield %masked : f32
  } loc("mask")
  %peak = graph.reduce max %scores axis 1 : !x -> !column
  %peaks = graph.broadcast %peak : !column -> !x
  %weights = graph.map(%s = %scores : f16, %top = %peaks : f16) -> !x {
    %shifted = arith.subf %s, %top : f32
    %weight = math.exp %shifted : f32
    graph.yield %weight : f32
  } loc("softmax")
  %total = graph.reduce sum %weights axis 1 : !x -> !column
  %totals = graph.broadcast %total : !column -> !x
  %shares = graph.map(%weight = %weights : f16, %sum = %totals : f16) -> !x {
    %share = arith.divf %weight, %sum : f32
    graph.yield %share : f32
  } loc("softmax")
  %mixed = graph.dot %shares, %v : !x, !x -> !x loc("values")

  %gate = graph.dot %mixed, %wg : !x, !x -> !x loc("gate")
  %up = graph.dot %mixed, %wu : !x, !x -> !x loc("up")
  %gated = graph.map(%g = %gate : f16, %u = %up : f16) -> !x {
    %both = arith.mulf %g, %u : f32
    graph.yield %both : f32
  } loc("gating")
  %narrow = graph.dot %gated, %wd : !x, !x -> !x loc("down")
  %hidden = graph.map(%sum = %narrow : f16, %skip = %q : f16) -> !x {
    %added = arith.addf %sum, %skip : f32
    graph.yield %added : f32
  } loc("residual")
  %logits = graph.dot %hidden, %head : !x, !wide -> !wide loc("head")
  %best = graph.reduce max %logits axis 1 : !wide -> !column loc("best")
  return %best : !column
}
