// Rows kernels of every form: moves, windows, reductions on any axis, a scan and a scatter.

!square = !graph.tensor<[8192, 8192] x f16>
!scores = !graph.tensor<[100000, 85] x f16>
!boxes = !graph.tensor<[100000, 4] x f16>
!masks = !graph.tensor<[100000, 32] x f16>
!joined = !graph.tensor<[100000, 121] x f16>
!image = !graph.tensor<[4096, 112, 112] x f16>
!side = !graph.tensor<[4096, 112, 1] x f16>
!wider = !graph.tensor<[4096, 112, 113] x f16>
!top = !graph.tensor<[4096, 1, 113] x f16>
!padded = !graph.tensor<[4096, 113, 113] x f16>
!taps = !graph.tensor<[4096, 56, 56, 3, 3] x f16>
!places = !graph.tensor<[4096, 56, 56, 3, 3] x i64>
!windows = !graph.tensor<[4096, 56, 56, 9] x f16>
!pooled = !graph.tensor<[4096, 56, 56, 1] x f16>
!table = !graph.tensor<[16384, 4096] x f16>
!sums = !graph.tensor<[1, 4096] x f16>
!classes = !graph.tensor<[16, 150, 16384] x f16>
!classes_wide = !graph.tensor<[16, 150, 16384] x f32>
!classes_totals = !graph.tensor<[16, 1, 16384] x f32>
!logits = !graph.tensor<[2048, 50257] x f16>
!logits_wide = !graph.tensor<[2048, 50257] x f32>
!logits_totals = !graph.tensor<[2048, 1] x f32>
!series = !graph.tensor<[4000000] x f32>
!updates = !graph.tensor<[32768, 64] x f32>
!ids = !graph.tensor<[32768, 1] x i64>
!targets = !graph.tensor<[32768, 64] x i64>
!bins = !graph.tensor<[4096, 64] x f32>
!tiny = !graph.tensor<[500000, 3, 3] x f32>

func.func @main(%square: !square {graph.name = "square"},
                %scores: !scores {graph.name = "scores"},
                %boxes: !boxes {graph.name = "boxes"},
                %masks: !masks {graph.name = "masks"},
                %image: !image {graph.name = "image"},
                %table: !table {graph.name = "table"},
                %classes: !classes {graph.name = "classes"},
                %logits: !logits {graph.name = "logits"},
                %series: !series {graph.name = "series"},
                %updates: !updates {graph.name = "updates"},
                %ids: !ids {graph.name = "ids"},
                %bins: !bins {graph.name = "bins"},
                %left: !tiny {graph.name = "left"},
                %right: !tiny {graph.name = "right"})
    -> (!square {graph.name = "transposed"},
        !joined {graph.name = "joined"},
        !pooled {graph.name = "pooled"},
        !sums {graph.name = "sums"},
        !classes {graph.name = "middle"},
        !logits {graph.name = "ragged"},
        !series {graph.name = "running"},
        !bins {graph.name = "added"},
        !tiny {graph.name = "products"}) {
  %transposed = graph.transpose %square [1, 0] : !square -> !square loc("transpose")
  %joined = graph.concat %scores, %boxes, %masks axis 1
      : !scores, !boxes, !masks -> !joined loc("concat")

  // Windows of 3 x 3, with a stride of 2. None reaches past the last row or column.
  %lowest = graph.constant dense<0xFC00> : tensor<f16> loc("pool")
  %side = graph.broadcast %lowest : <[] x f16> -> !side loc("pool")
  %wider = graph.concat %side, %image axis 2 : !side, !image -> !wider loc("pool")
  %above = graph.broadcast %lowest : <[] x f16> -> !top loc("pool")
  %padded = graph.concat %above, %wider axis 1 : !top, !wider -> !padded loc("pool")
  %window = graph.iota : <[56] x i64> loc("pool")
  %tap = graph.iota : <[3] x i64> loc("pool")
  %window_y = graph.reshape %window : <[56] x i64> -> <[1, 56, 1, 1, 1] x i64> loc("pool")
  %tap_y = graph.reshape %tap : <[3] x i64> -> <[1, 1, 1, 3, 1] x i64> loc("pool")
  %windows_y = graph.broadcast %window_y : <[1, 56, 1, 1, 1] x i64> -> !places loc("pool")
  %taps_y = graph.broadcast %tap_y : <[1, 1, 1, 3, 1] x i64> -> !places loc("pool")
  %y = graph.map(%i = %windows_y : i64, %j = %taps_y : i64) -> !places {
    %first = arith.addi %i, %i : i64
    %at = arith.addi %first, %j : i64
    graph.yield %at : i64
  } loc("pool")
  %window_x = graph.reshape %window : <[56] x i64> -> <[1, 1, 56, 1, 1] x i64> loc("pool")
  %tap_x = graph.reshape %tap : <[3] x i64> -> <[1, 1, 1, 1, 3] x i64> loc("pool")
  %windows_x = graph.broadcast %window_x : <[1, 1, 56, 1, 1] x i64> -> !places loc("pool")
  %taps_x = graph.broadcast %tap_x : <[1, 1, 1, 1, 3] x i64> -> !places loc("pool")
  %x = graph.map(%i = %windows_x : i64, %j = %taps_x : i64) -> !places {
    %first = arith.addi %i, %i : i64
    %at = arith.addi %first, %j : i64
    graph.yield %at : i64
  } loc("pool")
  %taps = graph.gather %padded[axis 0, %y : i64, %x : i64] : !padded -> !taps loc("pool")
  %windows = graph.reshape %taps : !taps -> !windows loc("pool")
  %pooled = graph.reduce max %windows axis 3 : !windows -> !pooled loc("pool")

  %sums = graph.reduce sum %table axis 0 : !table -> !sums loc("column_sums")

  %middle_peak = graph.reduce max %classes axis 1 : !classes -> !classes_totals loc("middle")
  %middle_peaks = graph.broadcast %middle_peak : !classes_totals -> !classes_wide loc("middle")
  %middle_weights = graph.map(%v = %classes : f16, %top = %middle_peaks : f32) -> !classes_wide {
    %shifted = arith.subf %v, %top : f32
    %weight = math.exp %shifted : f32
    graph.yield %weight : f32
  } loc("middle")
  %middle_total = graph.reduce sum %middle_weights axis 1
      : !classes_wide -> !classes_totals loc("middle")
  %middle_totals = graph.broadcast %middle_total : !classes_totals -> !classes_wide loc("middle")
  %middle = graph.map(%weight = %middle_weights : f32, %sum = %middle_totals : f32) -> !classes {
    %share = arith.divf %weight, %sum : f32
    graph.yield %share : f32
  } loc("middle")

  %ragged_peak = graph.reduce max %logits axis 1 : !logits -> !logits_totals loc("ragged")
  %ragged_peaks = graph.broadcast %ragged_peak : !logits_totals -> !logits_wide loc("ragged")
  %ragged_weights = graph.map(%v = %logits : f16, %top = %ragged_peaks : f32) -> !logits_wide {
    %shifted = arith.subf %v, %top : f32
    %weight = math.exp %shifted : f32
    graph.yield %weight : f32
  } loc("ragged")
  %ragged_total = graph.reduce sum %ragged_weights axis 1
      : !logits_wide -> !logits_totals loc("ragged")
  %ragged_totals = graph.broadcast %ragged_total : !logits_totals -> !logits_wide loc("ragged")
  %ragged = graph.map(%weight = %ragged_weights : f32, %sum = %ragged_totals : f32) -> !logits {
    %share = arith.divf %weight, %sum : f32
    graph.yield %share : f32
  } loc("ragged")

  %running = graph.scan %series axis 0 : !series loc("scan")

  %targets = graph.broadcast %ids : !ids -> !targets loc("scatter")
  %added = graph.scatter sum %updates into %bins[%targets : i64, axis 1]
      : !updates -> !bins loc("scatter")

  %products = graph.dot %left, %right : !tiny, !tiny -> !tiny loc("products")
  return %transposed, %joined, %pooled, %sums, %middle, %ragged, %running, %added, %products
      : !square, !joined, !pooled, !sums, !classes, !logits, !series, !bins, !tiny
}
