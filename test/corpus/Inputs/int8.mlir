// Products of 8-bit integers: bare sums, a layer that requantises its result, and a convolution.
!x = !graph.tensor<[2048, 2048] x ui8>
!w = !graph.tensor<[2048, 2048] x i8>
!sums = !graph.tensor<[2048, 2048] x i32>
!offsets = !graph.tensor<[2048] x i32>
!scales = !graph.tensor<[2048] x f32>
!images = !graph.tensor<[32, 28, 28, 128] x i8>
!filters = !graph.tensor<[128, 1152] x i8>
!features = !graph.tensor<[25088, 128] x i32>

func.func @main(%x: !x, %w: !w, %offsets: !offsets, %scales: !scales, %images: !images,
                %filters: !filters) -> (!sums, !x, !features) {
  %sums = graph.matmul(%x, %w) over [2048, 2048] depth 2048
      a <0[0] by [2048, 1]> b <1[0] by [1, 2048]> : (!x, !w) -> !sums {
  ^bb0(%sum: i32):
    graph.store %sum to 0[2048*i0 + i1] : i32
  } loc("int8")

  %codes = graph.fused_region(%x, %w, %offsets, %scales) over [2048, 2048] depth 2048
      a <0[0] by [2048, 1]> b <1[0] by [1, 2048]> : (!x, !w, !offsets, !scales) -> !x {
  ^bb0(%sum: i32):
    %least = arith.constant 0.0 : f32
    %largest = arith.constant 255.0 : f32
    %offset = graph.load 2[i1] : i32
    %scale = graph.load 3[i1] : f32
    %centred = arith.subi %sum, %offset : i32
    %real = arith.sitofp %centred : i32 to f32
    %steps = arith.mulf %real, %scale : f32
    %whole = math.roundeven %steps : f32
    %above = arith.maxnumf %whole, %least : f32
    %clamped = arith.minnumf %above, %largest : f32
    %code = arith.fptosi %clamped : f32 to i32
    graph.store %code to 0[2048*i0 + i1] : i32
  } loc("requantized")

  %features = graph.matmul(%images, %filters) over [25088, 128] depth 1152
      a <0[0] by [100352, 1] window <128 of 128 [<28 by 3584 taps 3 stride 1 dilation 1 pad 1, 1>,
                                                 <28 by 128 taps 3 stride 1 dilation 1 pad 1, 1>]>>
      b <1[0] by [1, 1152]> : (!images, !filters) -> !features {
  ^bb0(%sum: i32):
    graph.store %sum to 0[128*i0 + i1] : i32
  } loc("int8_windows")
  return %sums, %codes, %features : !sums, !x, !features
}
