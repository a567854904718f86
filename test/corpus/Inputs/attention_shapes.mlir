// Attention with heads of 64 and of 256, and decoding steps with eight key heads and with two.

!narrow = !graph.tensor<[16, 16384, 64] x f16>
!wide = !graph.tensor<[32, 4096, 256] x bf16>
!token = !graph.tensor<[8, 4, 1, 128] x bf16>
!cache = !graph.tensor<[8, 1, 8192, 128] x bf16>
!group = !graph.tensor<[2, 8, 1, 128] x bf16>
!long = !graph.tensor<[2, 1, 32768, 128] x bf16>

func.func @main(%narrow: !narrow, %wide: !wide, %token: !token, %keys: !cache, %values: !cache,
                %group: !group, %long: !long) -> (!narrow, !wide, !token, !group) {
  %x = graph.attention(%narrow) over [16, 16384, 64] keys 16384 depth 64
      q <0[1048576*i0] by [64, 1]> k <0[1048576*i0] by [64, 1]> v <0[1048576*i0] by [64, 1]>
      scale 0.125 : (!narrow) -> !narrow {
  ^bb0(%output: f32):
    graph.store %output to 0[1048576*i0 + 64*i1 + i2] : f32
  } loc("narrow")
  %y = graph.attention(%wide) over [32, 4096, 256] keys 4096 depth 256
      q <0[1048576*i0] by [256, 1]> k <0[1048576*i0] by [256, 1]> v <0[1048576*i0] by [256, 1]>
      scale 0.0625 : (!wide) -> !wide {
  ^bb0(%output: f32):
    graph.store %output to 0[1048576*i0 + 256*i1 + i2] : f32
  } loc("wide")
  %z = graph.attention(%token, %keys, %values) over [8, 4, 1, 128] keys 8192 depth 128
      q <0[512*i0 + 128*i1] by [128, 1]> k <1[1048576*i0] by [128, 1]>
      v <2[1048576*i0] by [128, 1]> scale 0.088388348 : (!token, !cache, !cache) -> !token {
  ^bb0(%output: f32):
    graph.store %output to 0[512*i0 + 128*i1 + i3] : f32
  } loc("decode")
  %w = graph.attention(%group, %long) over [2, 8, 1, 128] keys 32768 depth 128
      q <0[1024*i0 + 128*i1] by [128, 1]> k <1[4194304*i0] by [128, 1]>
      v <1[4194304*i0] by [128, 1]> scale 0.088388348 : (!group, !long) -> !group {
  ^bb0(%output: f32):
    graph.store %output to 0[1024*i0 + 128*i1 + i3] : f32
  } loc("long")
  return %x, %y, %z, %w : !narrow, !wide, !token, !group
}
