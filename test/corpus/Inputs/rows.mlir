// Row kernels: a norm whose row fits in registers, and a softmax over a vocabulary.

!x = !graph.tensor<[16384, 4096] x bf16>
!gain = !graph.tensor<[1, 4096] x bf16>
!squares = !graph.tensor<[16384, 4096] x f32>
!energy = !graph.tensor<[16384, 1] x f32>
!logits = !graph.tensor<[2048, 32768] x f16>
!wide = !graph.tensor<[2048, 32768] x f32>
!column = !graph.tensor<[2048, 1] x f32>

func.func @main(%x: !x {graph.name = "x"}, %gain: !gain {graph.name = "gain"},
                %logits: !logits {graph.name = "logits"})
    -> (!x {graph.name = "y"}, !logits {graph.name = "probabilities"}) {
  %squares = graph.map(%v = %x : bf16) -> !squares {
    %square = arith.mulf %v, %v : f32
    graph.yield %square : f32
  } loc("rms_norm")
  %energy = graph.reduce sum %squares axis 1 : !squares -> !energy loc("rms_norm")
  %energies = graph.broadcast %energy : !energy -> !squares loc("rms_norm")
  %gains = graph.broadcast %gain : !gain -> !x loc("rms_norm")
  %y = graph.map(%v = %x : bf16, %sum = %energies : f32, %g = %gains : bf16) -> !x {
    %count = arith.constant 4096.0 : f32
    %mean = arith.divf %sum, %count : f32
    %scale = math.rsqrt %mean : f32
    %unit = arith.mulf %v, %scale : f32
    %scaled = arith.mulf %unit, %g : f32
    graph.yield %scaled : f32
  } loc("rms_norm")

  %peak = graph.reduce max %logits axis 1 : !logits -> !column loc("softmax")
  %peaks = graph.broadcast %peak : !column -> !wide loc("softmax")
  %weights = graph.map(%v = %logits : f16, %top = %peaks : f32) -> !wide {
    %shifted = arith.subf %v, %top : f32
    %weight = math.exp %shifted : f32
    graph.yield %weight : f32
  } loc("softmax")
  %total = graph.reduce sum %weights axis 1 : !wide -> !column loc("softmax")
  %totals = graph.broadcast %total : !column -> !wide loc("softmax")
  %probabilities = graph.map(%weight = %weights : f32, %sum = %totals : f32) -> !logits {
    %share = arith.divf %weight, %sum : f32
    graph.yield %share : f32
  } loc("softmax")
  return %y, %probabilities : !x, !logits
}
