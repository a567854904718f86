!x = !graph.tensor<[32, 320] x f16>
!column = !graph.tensor<[32, 1] x f16>

func.func @rows(%x: !x) -> !column {
  %peak = graph.reduce max %x axis 1 : !x -> !column loc("peak")
  return %peak : !column
}
