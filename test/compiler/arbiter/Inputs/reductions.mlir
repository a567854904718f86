// Two row reductions that keep kernels apart: one after a gate, and one after a deep product.

!x = !graph.tensor<[32, 32] x f16>
!w = !graph.tensor<[32, 192] x f16>
!long = !graph.tensor<[32, 1024] x f16>
!tall = !graph.tensor<[1024, 192] x f16>
!column = !graph.tensor<[32, 1] x f16>

func.func @reductions(%x: !x, %wg: !w, %wu: !w, %long: !long, %tall: !tall) -> (!column, !column) {
  %gate = graph.dot %x, %wg : !x, !w -> !w loc("gate")
  %up = graph.dot %x, %wu : !x, !w -> !w loc("up")
  %gated = graph.map(%g = %gate : f16, %u = %up : f16) -> !w {
    %both = arith.mulf %g, %u : f32
    graph.yield %both : f32
  } loc("gating")
  %peak = graph.reduce max %gated axis 1 : !w -> !column loc("peak")

  %deep = graph.dot %long, %tall : !long, !tall -> !w loc("deep")
  %best = graph.reduce max %deep axis 1 : !w -> !column loc("best")
  return %peak, %best : !column, !column
}
