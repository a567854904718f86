// A strided 3x3 convolution, and a ResNet's 3x3 with the 1x1 after it.
!images = !graph.tensor<[32, 56, 56, 64] x f16>
!small = !graph.tensor<[25088, 128] x f16>
!wide = !graph.tensor<[100352, 256] x f16>

func.func @model(%x: !images {graph.name = "x"}, %w: !graph.tensor<[576, 128] x f16> {graph.name = "w"})
    -> (!small {graph.name = "strided"}, !wide {graph.name = "chained"}) {
  %far = graph.unfold %x strides [2, 2] dilations [1, 1] before [1, 1] after [1, 1]
      : !images -> <[32, 28, 28, 3, 3, 64] x f16>
  %few = graph.reshape %far : <[32, 28, 28, 3, 3, 64] x f16> -> <[25088, 576] x f16>
  %strided = graph.dot %few, %w : <[25088, 576] x f16>, <[576, 128] x f16> -> !small loc("strided")

  %u = graph.constant "u" dense<0.5> : tensor<576x64xf16>
  %v = graph.constant "v" dense<0.25> : tensor<64x256xf16>
  %near = graph.unfold %x strides [1, 1] dilations [1, 1] before [1, 1] after [1, 1]
      : !images -> <[32, 56, 56, 3, 3, 64] x f16>
  %rows = graph.reshape %near : <[32, 56, 56, 3, 3, 64] x f16> -> <[100352, 576] x f16>
  %between = graph.dot %rows, %u
      : <[100352, 576] x f16>, <[576, 64] x f16> -> <[100352, 64] x f16> loc("chained")
  %chained = graph.dot %between, %v : <[100352, 64] x f16>, <[64, 256] x f16> -> !wide
  return %strided, %chained : !small, !wide
}
