// Quantised products, as fusion leaves them: NVFP4 SwiGLU that requantises its result, MXFP4, MXFP8,
// FP8, and int4 weights for a few rows.

!x4 = !graph.tensor<[1024, 2048] x f4E2M1FN>
!w4 = !graph.tensor<[2048, 2048] x f4E2M1FN>
!x8 = !graph.tensor<[1024, 2048] x f8E4M3FN>
!w8 = !graph.tensor<[2048, 2048] x f8E4M3FN>
!xNv = !graph.tensor<[1024, 128] x f8E4M3FN>
!wNv = !graph.tensor<[2048, 128] x f8E4M3FN>
!xMx = !graph.tensor<[1024, 64] x f8E8M0FNU>
!wMx = !graph.tensor<[2048, 64] x f8E8M0FNU>
!y = !graph.tensor<[1024, 2048] x bf16>
!few = !graph.tensor<[16, 2048] x bf16>
!int4 = !graph.tensor<[2048, 2048] x i4>
!groups = !graph.tensor<[2048, 16] x bf16>

func.func @main(%x4: !x4, %gate: !w4, %up: !w4, %xNv: !xNv, %gateNv: !wNv, %upNv: !wNv, %x8: !x8,
                %w8: !w8, %xMx: !xMx, %wMx: !wMx, %few: !few, %int4: !int4, %groups: !groups)
    -> (!x4, !xNv, !y, !y, !y, !few) {
  %codes, %scales = graph.gated(%x4, %gate, %up, %xNv, %gateNv, %upNv) over [1024, 2048] depth 2048
      a <0[0] by [2048, 1]> gate <1[0] by [1, 2048]> up <2[0] by [1, 2048]>
      blocks <16 a <3[0] by [128, 1]> scales [<4[0] by [1, 128]>, <5[0] by [1, 128]>]>
      : (!x4, !w4, !w4, !xNv, !wNv, !wNv) -> (!x4, !xNv) {
  ^bb0(%g: f32, %u: f32):
    %one = arith.constant 1.0 : f32
    %peak = arith.constant 6.0 : f32
    %highest = arith.constant 448.0 : f32
    %least = arith.constant 0.001953125 : f32
    %negated = arith.negf %g : f32
    %exp = math.exp %negated : f32
    %divisor = arith.addf %one, %exp : f32
    %silu = arith.divf %g, %divisor : f32
    %h = arith.mulf %silu, %u : f32
    %size = math.absf %h : f32
    %largest = graph.row_reduce max %size every 16 : f32
    %exact = arith.divf %largest, %peak : f32
    %capped = arith.minimumf %exact, %highest : f32
    %clamped = arith.maximumf %capped, %least : f32
    %scale8 = arith.truncf %clamped : f32 to f8E4M3FN
    %scale = arith.extf %scale8 : f8E4M3FN to f32
    %quotient = arith.divf %h, %scale : f32
    %code4 = arith.truncf %quotient : f32 to f4E2M1FN
    %code = arith.extf %code4 : f4E2M1FN to f32
    graph.store %code to 0[2048*i0 + i1] : f32
    graph.store %scale to 1[128*i0 + floordiv(i1, 16)] where [-i1 + 16*floordiv(i1, 16)] : f32
  } loc("nvfp4")

  %mxfp4 = graph.matmul(%x4, %gate, %xMx, %wMx) over [1024, 2048] depth 2048
      a <0[0] by [2048, 1]> b <1[0] by [1, 2048]>
      blocks <32 a <2[0] by [64, 1]> scales [<3[0] by [1, 64]>]> : (!x4, !w4, !xMx, !wMx) -> !y {
  ^bb0(%sum: f32):
    graph.store %sum to 0[2048*i0 + i1] : f32
  } loc("mxfp4")

  %mxfp8 = graph.matmul(%x8, %w8, %xMx, %wMx) over [1024, 2048] depth 2048
      a <0[0] by [2048, 1]> b <1[0] by [1, 2048]>
      blocks <32 a <2[0] by [64, 1]> scales [<3[0] by [1, 64]>]> : (!x8, !w8, !xMx, !wMx) -> !y {
  ^bb0(%sum: f32):
    graph.store %sum to 0[2048*i0 + i1] : f32
  } loc("mxfp8")

  %fp8 = graph.matmul(%x8, %w8) over [1024, 2048] depth 2048
      a <0[0] by [2048, 1]> b <1[0] by [1, 2048]> : (!x8, !w8) -> !y {
  ^bb0(%sum: f32):
    graph.store %sum to 0[2048*i0 + i1] : f32
  } loc("fp8")

  %decoded = graph.matmul(%few, %int4, %groups) over [16, 2048] depth 2048
      a <0[0] by [2048, 1]> b <1[0] by [1, 2048]> blocks <128 scales [<2[0] by [1, 16]>]>
      : (!few, !int4, !groups) -> !few {
  ^bb0(%sum: f32):
    graph.store %sum to 0[2048*i0 + i1] : f32
  } loc("int4")

  return %codes, %scales, %mxfp4, %mxfp8, %fp8, %decoded : !x4, !xNv, !y, !y, !y, !few
}
