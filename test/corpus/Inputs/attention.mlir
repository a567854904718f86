// Causal attention over 4096 tokens with heads of 128, spelled out as exporters do.

!heads = !graph.tensor<[16, 4096, 128] x f16>
!keys = !graph.tensor<[16, 128, 4096] x f16>
!scores = !graph.tensor<[16, 4096, 4096] x f16>
!column = !graph.tensor<[16, 4096, 1] x f16>
!tokens = !graph.tensor<[4096] x i64>
!down = !graph.tensor<[1, 4096, 1] x i64>
!across = !graph.tensor<[1, 1, 4096] x i64>
!positions = !graph.tensor<[16, 4096, 4096] x i64>

func.func @main(%q: !heads {graph.name = "q"}, %k: !heads {graph.name = "k"},
                %v: !heads {graph.name = "v"}) -> (!heads {graph.name = "y"}) {
  %kt = graph.transpose %k [0, 2, 1] : !heads -> !keys loc("causal")
  %raw = graph.dot %q, %kt : !heads, !keys -> !scores loc("causal")
  %tokens = graph.iota : !tokens loc("causal")
  %down = graph.reshape %tokens : !tokens -> !down loc("causal")
  %across = graph.reshape %tokens : !tokens -> !across loc("causal")
  %queries = graph.broadcast %down : !down -> !positions loc("causal")
  %keys = graph.broadcast %across : !across -> !positions loc("causal")
  %scores = graph.map(%s = %raw : f16, %query = %queries : i64, %key = %keys : i64) -> !scores {
    %scale = arith.constant 0.088388348 : f32
    %never = arith.constant 0xFF800000 : f32
    %scaled = arith.mulf %s, %scale : f32
    %seen = arith.cmpi sle, %key, %query : i64
    %masked = arith.select %seen, %scaled, %never : f32
    graph.yield %masked : f32
  } loc("causal")
  %peak = graph.reduce max %scores axis 2 : !scores -> !column loc("causal")
  %peaks = graph.broadcast %peak : !column -> !scores loc("causal")
  %weights = graph.map(%s = %scores : f16, %top = %peaks : f16) -> !scores {
    %shifted = arith.subf %s, %top : f32
    %weight = math.exp %shifted : f32
    graph.yield %weight : f32
  } loc("causal")
  %total = graph.reduce sum %weights axis 2 : !scores -> !column loc("causal")
  %totals = graph.broadcast %total : !column -> !scores loc("causal")
  %shares = graph.map(%weight = %weights : f16, %sum = %totals : f16) -> !scores {
    %share = arith.divf %weight, %sum : f32
    graph.yield %share : f32
  } loc("causal")
  %y = graph.dot %shares, %v : !scores, !heads -> !heads loc("causal")
  return %y : !heads
}
