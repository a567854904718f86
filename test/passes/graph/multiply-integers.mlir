// RUN: warpsmith-opt %s --split-input-file --graph-multiply-integers | FileCheck %s

// Weights that fit in an i8 less their zero point are stored so, and need no sums of rows.
// CHECK-LABEL: func.func @symmetric
// CHECK-DAG: graph.constant "w.codes" {{.*}} tensor<2x16xi8>
// CHECK-DAG: graph.constant dense<{{\[\[}}-126, 130]]> : tensor<1x2xi32>
// CHECK-NOT: graph.reduce
// CHECK: graph.dot %arg0, %{{.*}} : <[n, 2] x ui8>, <[2, 2] x i8> -> <[n, 2] x i32>
// CHECK: arith.muli
// CHECK: arith.subi
// CHECK: arith.sitofp
// CHECK: arith.mulf
func.func @symmetric(%x: !graph.tensor<[n, 2] x ui8>) -> !graph.tensor<[n, 2] x f32> {
  %w = graph.constant "w" dense<[[0, 255], [130, 131]]> : tensor<2x2xui8>
  %a = graph.map(%code = %x : ui8) -> <[n, 2] x f32> {
    %zero = arith.constant 7.0 : f32
    %scale = arith.constant 0.25 : f32
    %real = arith.sitofp %code : i32 to f32
    %centred = arith.subf %real, %zero : f32
    %value = arith.mulf %centred, %scale : f32
    graph.yield %value : f32
  }
  %b = graph.map(%code = %w : ui8) -> <[2, 2] x f32> {
    %zero = arith.constant 128.0 : f32
    %real = arith.sitofp %code : i32 to f32
    %centred = arith.subf %real, %zero : f32
    graph.yield %centred : f32
  }
  %y = graph.dot %a, %b : <[n, 2] x f32>, <[2, 2] x f32> -> <[n, 2] x f32>
  return %y : !graph.tensor<[n, 2] x f32>
}

// -----

// Others keep their zero point, which multiplies the sums of the rows.
// CHECK-LABEL: func.func @asymmetric
// CHECK: graph.reduce sum %arg0 axis 1 : <[n, 2] x i8> -> <[n, 1] x i32>
// CHECK: graph.dot %arg0, %{{.*}} : <[n, 2] x i8>, <[2, 2] x ui8> -> <[n, 2] x i32>
func.func @asymmetric(%x: !graph.tensor<[n, 2] x i8>) -> !graph.tensor<[n, 2] x i32> {
  %w = graph.constant "w" dense<[[0, 255], [130, 131]]> : tensor<2x2xui8>
  %a = graph.map(%code = %x : i8) -> <[n, 2] x i16> {
    graph.yield %code : i32
  }
  %b = graph.map(%code = %w : ui8) -> <[2, 2] x i16> {
    %zero = arith.constant 127 : i32
    %centred = arith.subi %code, %zero : i32
    graph.yield %centred : i32
  }
  %y = graph.dot %a, %b : <[n, 2] x i16>, <[2, 2] x i16> -> <[n, 2] x i32>
  return %y : !graph.tensor<[n, 2] x i32>
}

// -----

// The taps weigh 1 + 2, 10 + 20 and 50 + 50. A window loses none, the last, the first or both.
// CHECK-LABEL: func.func @padded
// CHECK: graph.unfold %arg0
// CHECK: %[[TABLE:.*]] = graph.constant dense<{{\[\[}}133], [33], [130], [30]]> : tensor<4x1xi32>
// CHECK: graph.gather %[[TABLE]]
// CHECK: graph.dot {{.*}} : <[n, 6] x i8>, <[6, 1] x i8> -> <[n, 1] x i32>
func.func @padded(%x: !graph.tensor<[n, 2] x i8>) -> !graph.tensor<[n, 1] x i32> {
  %w = graph.constant "w" dense<[[1], [2], [10], [20], [50], [50]]> : tensor<6x1xi8>
  %a = graph.map(%code = %x : i8) -> <[n, 2] x i16> {
    %zero = arith.constant -128 : i32
    %centred = arith.subi %code, %zero : i32
    graph.yield %centred : i32
  }
  %b = graph.map(%code = %w : i8) -> <[6, 1] x i16> {
    graph.yield %code : i32
  }
  %windows = graph.unfold %a strides [1] dilations [1] before [1] after [1]
      : <[n, 2] x i16> -> <[n, 3, 2] x i16>
  %rows = graph.reshape %windows : <[n, 3, 2] x i16> -> <[n, 6] x i16>
  %y = graph.dot %rows, %b : <[n, 6] x i16>, <[6, 1] x i16> -> <[n, 1] x i32>
  return %y : !graph.tensor<[n, 1] x i32>
}

// -----

// A mean between two codes is no zero point, and floats gain nothing from two activations.
// CHECK-LABEL: func.func @left_alone
// CHECK-COUNT-2: graph.dot {{.*}} -> <[2, 2] x f32>
!real = !graph.tensor<[2, 2] x f32>
func.func @left_alone(%x: !graph.tensor<[2, 2] x i8>) -> (!real, !real) {
  %w = graph.constant "w" dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>
  %a = graph.map(%code = %x : i8) -> !real {
    %real = arith.sitofp %code : i32 to f32
    graph.yield %real : f32
  }
  %shifted = graph.map(%real = %a : f32) -> !real {
    %mean = arith.constant 0.5 : f32
    %centred = arith.subf %real, %mean : f32
    graph.yield %centred : f32
  }
  %b = graph.map(%code = %w : i8) -> !real {
    %real = arith.sitofp %code : i32 to f32
    graph.yield %real : f32
  }
  %y = graph.dot %shifted, %b : !real, !real -> !real
  %z = graph.dot %a, %a : !real, !real -> !real
  return %y, %z : !real, !real
}
