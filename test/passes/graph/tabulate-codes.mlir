// RUN: warpsmith-opt %s --split-input-file --graph-tabulate-codes | FileCheck %s

// Quantising again with the same scale changes no code, whatever views lie between.
// CHECK-LABEL: func.func @same_scale
// CHECK-NEXT: %[[T:.*]] = graph.transpose %arg0 [1, 0] : <[n, 4] x i8> -> <[4, n] x i8>
// CHECK-NEXT: return %[[T]]
func.func @same_scale(%x: !graph.tensor<[n, 4] x i8>) -> !graph.tensor<[4, n] x i8> {
  %scale = graph.constant dense<0.3> : tensor<f32>
  %s = graph.broadcast %scale : <[] x f32> -> <[n, 4] x f32>
  %real = graph.map(%code = %x : i8, %by = %s : f32) -> <[n, 4] x f32> {
    %wide = arith.sitofp %code : i32 to f32
    %value = arith.mulf %wide, %by : f32
    graph.yield %value : f32
  }
  %turned = graph.transpose %real [1, 0] : <[n, 4] x f32> -> <[4, n] x f32>
  %y = graph.map(%value = %turned : f32) -> <[4, n] x i8> {
    %by = arith.constant 0.3 : f32
    %steps = arith.divf %value, %by : f32
    %whole = math.roundeven %steps : f32
    %code = arith.fptosi %whole : f32 to i32
    graph.yield %code : i32
  }
  return %y : !graph.tensor<[4, n] x i8>
}

// -----

// A slow function is looked up by the codes' bits.
// CHECK-LABEL: func.func @slow
// CHECK: %[[BITS:.*]] = graph.map(%{{.*}} = %arg0 : i8) -> <[n] x i32>
// CHECK: arith.andi
// CHECK: %[[TABLE:.*]] = graph.constant {{.*}} : tensor<256xui8>
// CHECK: graph.gather %[[TABLE]][%[[BITS]] : i32]
// CHECK-NOT: math.sqrt
func.func @slow(%x: !graph.tensor<[n] x i8>) -> !graph.tensor<[n] x ui8> {
  %y = graph.map(%code = %x : i8) -> <[n] x ui8> {
    %wide = arith.sitofp %code : i32 to f32
    %size = math.absf %wide : f32
    %root = math.sqrt %size : f32
    %next = arith.fptosi %root : f32 to i32
    graph.yield %next : i32
  }
  return %y : !graph.tensor<[n] x ui8>
}

// -----

// Little work is computed, and so is work on two codes, even of one tensor.
// CHECK-LABEL: func.func @stays
// CHECK-NOT: graph.gather
// CHECK: arith.maxsi
// CHECK: math.sqrt
// CHECK-NOT: graph.gather
!codes = !graph.tensor<[4, 4] x i8>
func.func @stays(%x: !codes) -> (!codes, !codes) {
  %little = graph.map(%code = %x : i8) -> <[4, 4] x i8> {
    %zero = arith.constant 0 : i32
    %next = arith.maxsi %code, %zero : i32
    graph.yield %next : i32
  }
  %turned = graph.transpose %x [1, 0] : <[4, 4] x i8> -> <[4, 4] x i8>
  %both = graph.map(%a = %x : i8, %b = %turned : i8) -> <[4, 4] x i8> {
    %product = arith.muli %a, %b : i32
    %wide = arith.sitofp %product : i32 to f32
    %root = math.sqrt %wide : f32
    %next = arith.fptosi %root : f32 to i32
    graph.yield %next : i32
  }
  return %little, %both : !codes, !codes
}
