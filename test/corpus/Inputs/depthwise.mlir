// A depthwise convolution of 7 x 7 taps, whose weights are given tap by tap.

!x = !graph.tensor<[32, 28, 28, 192, 1] x f16>
!groups = !graph.tensor<[192, 32, 28, 28, 1] x f16>
!windows = !graph.tensor<[192, 32, 28, 28, 7, 7, 1] x f16>
!rows = !graph.tensor<[192, 25088, 49] x f16>
!taps = !graph.tensor<[49, 192, 1] x f16>
!filters = !graph.tensor<[192, 49, 1] x f16>
!sums = !graph.tensor<[192, 25088, 1] x f16>
!y = !graph.tensor<[25088, 192, 1] x f16>

func.func @main(%x: !x {graph.name = "x"}, %taps: !taps {graph.name = "taps"})
    -> (!y {graph.name = "y"}) {
  %groups = graph.transpose %x [3, 0, 1, 2, 4] : !x -> !groups loc("depthwise")
  %windows = graph.unfold %groups strides [1, 1] dilations [1, 1] before [3, 3] after [3, 3]
      : !groups -> !windows loc("depthwise")
  %rows = graph.reshape %windows : !windows -> !rows loc("depthwise")
  %filters = graph.transpose %taps [1, 0, 2] : !taps -> !filters loc("depthwise")
  %sums = graph.dot %rows, %filters : !rows, !filters -> !sums loc("depthwise")
  %y = graph.transpose %sums [1, 0, 2] : !sums -> !y loc("depthwise")
  return %y : !y
}
