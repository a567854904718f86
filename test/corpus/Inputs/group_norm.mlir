// A product that stores the moments of its images, and the group norm that follows it.
func.func @model(%x: !graph.tensor<[8192, 1280] x f16> {graph.name = "x"},
                 %w: !graph.tensor<[1280, 320] x f16> {graph.name = "w"})
    -> (!graph.tensor<[2, 4096, 32, 10] x f16> {graph.name = "y"}) {
  %product = graph.dot %x, %w : <[8192, 1280] x f16>, <[1280, 320] x f16> -> <[8192, 320] x f16> loc("group_norm")
  %images = graph.reshape %product : <[8192, 320] x f16> -> <[2, 4096, 32, 10] x f16>
  %groups = graph.transpose %images [0, 2, 1, 3] : <[2, 4096, 32, 10] x f16> -> <[2, 32, 4096, 10] x f16>
  %rows = graph.reshape %groups : <[2, 32, 4096, 10] x f16> -> <[2, 32, 40960] x f16>
  %sum = graph.reduce sum %rows axis 2 : <[2, 32, 40960] x f16> -> <[2, 32, 1] x f32> loc("group_norm")
  %sums = graph.broadcast %sum : <[2, 32, 1] x f32> -> <[2, 32, 40960] x f32>
  %centred = graph.map(%a = %rows : f16, %total = %sums : f32) -> <[2, 32, 40960] x f32> {
    %count = arith.constant 40960.0 : f32
    %mean = arith.divf %total, %count : f32
    %distance = arith.subf %a, %mean : f32
    graph.yield %distance : f32
  } loc("group_norm")
  %squares = graph.map(%a = %centred : f32) -> <[2, 32, 40960] x f32> {
    %square = arith.mulf %a, %a : f32
    graph.yield %square : f32
  } loc("group_norm")
  %spread = graph.reduce sum %squares axis 2 : <[2, 32, 40960] x f32> -> <[2, 32, 1] x f32> loc("group_norm")
  %spreads = graph.broadcast %spread : <[2, 32, 1] x f32> -> <[2, 32, 40960] x f32>
  %normal = graph.map(%a = %centred : f32, %total = %spreads : f32) -> <[2, 32, 40960] x f16> {
    %inverse = math.rsqrt %total : f32
    %scaled = arith.mulf %a, %inverse : f32
    graph.yield %scaled : f32
  } loc("group_norm")
  %apart = graph.reshape %normal : <[2, 32, 40960] x f16> -> <[2, 32, 4096, 10] x f16>
  %y = graph.transpose %apart [0, 2, 1, 3] : <[2, 32, 4096, 10] x f16> -> <[2, 4096, 32, 10] x f16>
  return %y : !graph.tensor<[2, 4096, 32, 10] x f16>
}
