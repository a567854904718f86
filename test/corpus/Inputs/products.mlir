// Bare products: a large square one, a skinny one as in decoding, and f32 with odd extents.

!square = !graph.tensor<[4096, 4096] x bf16>
!tokens = !graph.tensor<[16, 4096] x bf16>
!a = !graph.tensor<[1000, 333] x f32>
!b = !graph.tensor<[333, 777] x f32>
!c = !graph.tensor<[1000, 777] x f32>

func.func @main(%x: !square {graph.name = "x"}, %w: !square {graph.name = "w"},
                %tokens: !tokens {graph.name = "tokens"},
                %a: !a {graph.name = "a"}, %b: !b {graph.name = "b"})
    -> (!square {graph.name = "y"}, !tokens {graph.name = "next"}, !c {graph.name = "c"}) {
  %y = graph.dot %x, %w : !square, !square -> !square loc("square")
  %wt = graph.transpose %w [1, 0] : !square -> !square loc("skinny")
  %next = graph.dot %tokens, %wt : !tokens, !square -> !tokens loc("skinny")
  %c = graph.dot %a, %b : !a, !b -> !c loc("odd_f32")
  return %y, %next, %c : !square, !tokens, !c
}
