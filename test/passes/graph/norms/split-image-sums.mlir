// RUN: warpsmith-opt %s --split-input-file --graph-split-image-sums | FileCheck %s

!x = !graph.tensor<[2, 4096, 32] x f16>
!w = !graph.tensor<[32, 320] x f16>
!y = !graph.tensor<[2, 4096, 320] x f16>

// CHECK-LABEL: @in_the_epilogue
// CHECK: %[[Y:.*]]:3 = graph.matmul{{.*}} over [8192, 320]
// CHECK: to 1[i1 + 320*floordiv(i0, 64)] moment 1
// CHECK-NEXT: to 2[i1 + 320*floordiv(i0, 64)] moment 2
// CHECK: graph.rows(%[[Y]]#1, %[[Y]]#2) over [2, 32, 640]
// CHECK: graph.rows({{.*}}%[[Y]]#0) over [2, 4096, 32, 10]
// CHECK-NOT: row_reduce
func.func @in_the_epilogue(%x: !x, %w: !w) -> !y {
  %y = graph.matmul(%x, %w) over [8192, 320] depth 32 a <0[0] by [32, 1]> b <1[0] by [320, 1]>
      : (!x, !w) -> !y {
  ^bb0(%sum: f32):
    graph.store %sum to 0[320*i0 + i1] : f32
  }
  %z = graph.rows(%y) over [2, 32, 40960] : (!y) -> !y {
    %e = graph.load 0[1310720*i0 + 10*i1 + 320*i2 - 1310719*floordiv(i2, 4096)] : f32
    %total = graph.row_reduce sum %e : f32
    %count = arith.constant 40960.0 : f32
    %mean = arith.divf %total, %count : f32
    %centred = arith.subf %e, %mean : f32
    %square = arith.mulf %centred, %centred : f32
    %squares = graph.row_reduce sum %square : f32
    %inverse = math.rsqrt %squares : f32
    %normal = arith.mulf %centred, %inverse : f32
    graph.store %normal to 0[1310720*i0 + 10*i1 + 320*i2 - 1310719*floordiv(i2, 4096)] : f32
  }
  return %z : !y
}

// -----

!y = !graph.tensor<[2, 4100, 320] x f16>

// CHECK-LABEL: @apart
// CHECK: graph.rows(%arg0) over [2, 65, 320, 64]
// CHECK-NEXT: where [-64*i1 - i3 + 4099]
// CHECK: over [2, 32, 650]
// CHECK: graph.index [min(-64*floordiv(i2, 10) + 4100, 64)]
// CHECK: over [2, 4100, 32, 10]
func.func @apart(%y: !y) -> !y {
  %z = graph.rows(%y) over [2, 32, 41000] : (!y) -> !y {
    %e = graph.load 0[1312000*i0 + 10*i1 + 320*i2 - 1311999*floordiv(i2, 4100)] : f32
    %total = graph.row_reduce sum %e : f32
    %count = arith.constant 41000.0 : f32
    %mean = arith.divf %total, %count : f32
    %centred = arith.subf %e, %mean : f32
    %square = arith.mulf %centred, %centred : f32
    %squares = graph.row_reduce sum %square : f32
    %inverse = math.rsqrt %squares : f32
    %normal = arith.mulf %centred, %inverse : f32
    graph.store %normal to 0[1312000*i0 + 10*i1 + 320*i2 - 1311999*floordiv(i2, 4100)] : f32
  }
  return %z : !y
}

// -----

!y = !graph.tensor<[2, 64, 1280] x f16>

// CHECK-LABEL: @small
// CHECK-NEXT: graph.rows(%arg0) over [2, 32, 2560]
// CHECK-NEXT: graph.load 0[81920*i0 + 40*i1 + i2 + 1240*floordiv(i2, 40)]
// CHECK-NOT: graph.rows
func.func @small(%y: !y) -> !y {
  %z = graph.rows(%y) over [2, 32, 2560] : (!y) -> !y {
    %e = graph.load 0[81920*i0 + 40*i1 + 1280*i2 - 81919*floordiv(i2, 64)] : f32
    %total = graph.row_reduce sum %e : f32
    %count = arith.constant 2560.0 : f32
    %mean = arith.divf %total, %count : f32
    %centred = arith.subf %e, %mean : f32
    %square = arith.mulf %centred, %centred : f32
    %squares = graph.row_reduce sum %square : f32
    %inverse = math.rsqrt %squares : f32
    %normal = arith.mulf %centred, %inverse : f32
    graph.store %normal to 0[81920*i0 + 40*i1 + 1280*i2 - 81919*floordiv(i2, 64)] : f32
  }
  return %z : !y
}

// -----

!x = !graph.tensor<[32, 1444, 32] x f16>
!w = !graph.tensor<[32, 256] x f16>
!y = !graph.tensor<[32, 1444, 256] x f16>

// No piece divides 38 x 38, so each image gets its own tiles.
// CHECK-LABEL: @images_as_a_batch
// CHECK: over [32, 1444, 256] depth 32 a <0[46208*i0] by [32, 1]>
// CHECK: to 1[5888*i0 + i2 + 256*floordiv(i1, 64)] moment 1
// CHECK-NOT: moment
// CHECK: over [32, 256, 23]
func.func @images_as_a_batch(%x: !x, %w: !w) -> !graph.tensor<[32, 256] x f16> {
  %y = graph.matmul(%x, %w) over [46208, 256] depth 32 a <0[0] by [32, 1]> b <1[0] by [256, 1]>
      : (!x, !w) -> !y {
  ^bb0(%sum: f32):
    graph.store %sum to 0[256*i0 + i1] : f32
  }
  %z = graph.rows(%y) over [32, 256, 1444] : (!y) -> !graph.tensor<[32, 256] x f16> {
    %e = graph.load 0[369664*i0 + i1 + 256*i2] : f32
    %total = graph.row_reduce sum %e : f32
    graph.store %total to 0[256*i0 + i1] : f32
  }
  return %z : !graph.tensor<[32, 256] x f16>
}

// -----

!x = !graph.tensor<[32, 49, 32] x f16>
!w = !graph.tensor<[32, 2048] x f16>
!y = !graph.tensor<[32, 49, 2048] x f16>

// CHECK-LABEL: @seven_by_seven
// CHECK-NOT: moment
// CHECK: over [32, 2048, 49]
func.func @seven_by_seven(%x: !x, %w: !w) -> !graph.tensor<[32, 2048] x f16> {
  %y = graph.matmul(%x, %w) over [1568, 2048] depth 32 a <0[0] by [32, 1]> b <1[0] by [2048, 1]>
      : (!x, !w) -> !y {
  ^bb0(%sum: f32):
    graph.store %sum to 0[2048*i0 + i1] : f32
  }
  %z = graph.rows(%y) over [32, 2048, 49] : (!y) -> !graph.tensor<[32, 2048] x f16> {
    %e = graph.load 0[100352*i0 + i1 + 2048*i2] : f32
    %total = graph.row_reduce sum %e : f32
    graph.store %total to 0[2048*i0 + i1] : f32
  }
  return %z : !graph.tensor<[32, 2048] x f16>
}
