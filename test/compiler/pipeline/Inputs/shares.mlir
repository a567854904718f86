!x = !graph.tensor<[rows, n] x f16>

// Each element's exponential, as a share of its row's.
func.func @shares(%x: !x) -> !x {
  %e = graph.map(%a = %x : f16) -> !x {
    %r = math.exp %a : f32
    graph.yield %r : f32
  }
  %sum = graph.reduce sum %e axis 1 : !x -> <[rows, 1] x f32>
  %sums = graph.broadcast %sum : <[rows, 1] x f32> -> <[rows, n] x f32>
  %y = graph.map(%a = %e : f16, %total = %sums : f32) -> !x {
    %r = arith.divf %a, %total : f32
    graph.yield %r : f32
  }
  return %y : !x
}
