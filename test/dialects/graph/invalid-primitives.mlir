// RUN: warpsmith-opt %s -split-input-file -verify-diagnostics

// expected-error @+1 {{has an unknown or malformed attribute "graph.ranges"}}
func.func private @f() attributes {graph.ranges = {n = array<i64: 4, 2>}}

// -----

func.func @f() {
  // expected-error @+1 {{cannot have elements of type 'index'}}
  %0 = graph.iota : <[4] x index>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{cannot have the extent -1}}
  %0 = graph.iota : <[-1] x i64>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{must be a dense_resource, or dense with elements of whole bytes}}
  %0 = graph.constant dense<1> : tensor<2xi4>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{has a value of type 'tensor<2xf32>'}}
  %0 = "graph.constant"() <{value = dense<1.0> : tensor<2xf32>}> : () -> !graph.tensor<[3] x f32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{needs 8 bytes, but has 4}}
  %0 = graph.constant dense_resource<short> : tensor<2xf32>
  return
}
{-# dialect_resources: {builtin: {short: "0x0100000000000000"}} #-}

// -----

func.func @f() {
  // expected-error @+1 {{must be a vector of i64}}
  %0 = graph.iota : <[4, 4] x i64>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{must be an i64 of rank 0}}
  %0 = graph.extent n : <[1] x i64>
  return
}

// -----

func.func @f(%x: !graph.tensor<[n, 4] x f16>) {
  // expected-error @+1 {{has shape [4], but an operand has [n, 4]}}
  %0 = "graph.map"(%x) ({
  ^bb0(%a: f32):
    graph.yield %a : f32
  }) : (!graph.tensor<[n, 4] x f16>) -> !graph.tensor<[4] x f16>
  return
}

// -----

func.func @f(%x: !graph.tensor<[n, 4] x f16>) {
  // expected-error @+1 {{must have a body that takes ('f32')}}
  %0 = "graph.map"(%x) ({
  ^bb0(%a: f16):
    graph.yield %a : f16
  }) : (!graph.tensor<[n, 4] x f16>) -> !graph.tensor<[n, 4] x f16>
  return
}

// -----

func.func @f(%x: !graph.tensor<[n, 4] x f16>) {
  // expected-error @+1 {{must yield one 'i64'}}
  %0 = graph.map(%a = %x : f16) -> <[n, 4] x i64> {
    graph.yield %a : f32
  }
  return
}

// -----

func.func @f(%x: !graph.tensor<[n, 4] x f16>) {
  // expected-error @+2 {{is not a scalar arith or math op}}
  %0 = graph.map(%a = %x : f16) -> <[n, 4] x f16> {
    %1 = graph.iota : <[4] x i64>
    graph.yield %a : f32
  }
  return
}

// -----

func.func @f(%x: !graph.tensor<[n, 4] x f16>) {
  // expected-error @+1 {{has axis 2, but the rank is 2}}
  %0 = graph.scan %x axis 2 : <[n, 4] x f16>
  return
}

// -----

func.func @f(%x: !graph.tensor<[4] x i1>) {
  // expected-error @+1 {{cannot combine elements of type i1}}
  %0 = graph.scan %x axis 0 : <[4] x i1>
  return
}

// -----

func.func @f(%x: !graph.tensor<[n, 4] x f16>) {
  // expected-error @+1 {{must have shape [n, 1], not [n]}}
  %0 = graph.reduce max %x axis 1 : <[n, 4] x f16> -> <[n] x f16>
  return
}

// -----

func.func @f(%x: !graph.tensor<[n, 4] x f16>) {
  // expected-error @+1 {{computes in 'f32', and cannot store 'f64'}}
  %0 = graph.reduce sum %x axis 1 : <[n, 4] x f16> -> <[n, 1] x f64>
  return
}

// -----

func.func @f(%x: !graph.tensor<[n, 4] x f16>) {
  // expected-error @+1 {{cannot multiply [n, 4] by [n, 4]}}
  %0 = graph.dot %x, %x : <[n, 4] x f16>, <[n, 4] x f16> -> <[n, 4] x f16>
  return
}

// -----

func.func @f(%x: !graph.tensor<[n, 4] x f16>, %w: !graph.tensor<[4, 4] x f32>) {
  // expected-error @+1 {{needs operands of one float type, of i16 or of 8-bit integers, not 'f16' and 'f32'}}
  %0 = graph.dot %x, %w : <[n, 4] x f16>, <[4, 4] x f32> -> <[n, 4] x f16>
  return
}

// -----

func.func @f(%x: !graph.tensor<[n, 4] x f16>) {
  // expected-error @+1 {{cannot move elements between}}
  %0 = graph.gather %x[axis 0, axis 1] : <[n, 4] x f16> -> <[n, 4] x f32>
  return
}

// -----

func.func @f(%x: !graph.tensor<[n, 4] x f16>) {
  // expected-error @+1 {{needs one subscript for each axis}}
  %0 = graph.gather %x[axis 0] : <[n, 4] x f16> -> <[n, 4] x f16>
  return
}

// -----

func.func @f(%x: !graph.tensor<[n, 4] x f16>) {
  // expected-error @+1 {{follows an axis that}}
  %0 = graph.scatter %x into %x[axis 0, axis 2] : <[n, 4] x f16> -> <[n, 4] x f16>
  return
}

// -----

func.func @f(%x: !graph.tensor<[n, 4] x f16>) {
  // expected-error @+1 {{needs i32 or i64 indices of shape [n, 4]}}
  %0 = graph.gather %x[%x : f16, axis 1] : <[n, 4] x f16> -> <[n, 4] x f16>
  return
}

// -----

func.func @f(%x: !graph.tensor<[n, 4] x f16>) {
  // expected-error @+1 {{cannot turn}}
  %0 = graph.reshape %x : <[n, 4] x f16> -> <[2*n] x f16>
  return
}

// -----

func.func @f(%x: !graph.tensor<[n, 4] x f16>) {
  // expected-error @+1 {{cannot turn}}
  %0 = graph.broadcast %x : <[n, 4] x f16> -> <[m, 4] x f16>
  return
}

// -----

func.func @f(%x: !graph.tensor<[n, 4] x f16>) {
  // expected-error @+1 {{needs a permutation of 2 axes}}
  %0 = graph.transpose %x [1, 1] : <[n, 4] x f16> -> <[4, 4] x f16>
  return
}

// -----

func.func @f(%x: !graph.tensor<[n, 4] x f16>) {
  // expected-error @+1 {{needs a start and a nonzero step for each of 2 axes}}
  %0 = graph.slice %x from [0, 0] by [1, 0] : <[n, 4] x f16> -> <[n, 4] x f16>
  return
}

// -----

func.func @f(%x: !graph.tensor<[n, 4] x f16>) {
  // expected-error @+1 {{reads outside axis 1}}
  %0 = graph.slice %x from [0, 1] by [1, 1] : <[n, 4] x f16> -> <[n, 4] x f16>
  return
}

// -----

func.func @f(%x: !graph.tensor<[n, 4] x f16>) {
  // expected-error @+1 {{needs an operand, and an axis below 2}}
  %0 = graph.concat %x axis 2 : <[n, 4] x f16> -> <[n, 4] x f16>
  return
}

// -----

func.func @f(%x: !graph.tensor<[n, 4] x f16>) {
  // expected-error @+1 {{cannot join}}
  %0 = graph.concat %x axis 0 : <[n, 4] x f16> -> <[n, 5] x f16>
  return
}

// -----

func.func @f(%x: !graph.tensor<[n, 4] x f16>) {
  // expected-error @+1 {{joins 2*n elements along its axis, not n}}
  %0 = graph.concat %x, %x axis 0 : <[n, 4] x f16>, <[n, 4] x f16> -> <[n, 4] x f16>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{cannot have elements of type 'ui1'}}
  %0 = graph.iota : <[4] x ui1>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{needs a value without coordinates, not i0}}
  %0 = graph.extent i0 : <[] x i64>
  return
}

// -----

func.func @f(%x: !graph.tensor<[4] x f32>) {
  // expected-error @+1 {{needs starts without coordinates, not [i3]}}
  %0 = graph.slice %x from [i3] by [1] : <[4] x f32> -> <[1] x f32>
  return
}

// -----

func.func @f(%x: !graph.tensor<[4] x f32>) {
  // expected-error @+1 {{reads outside axis 0}}
  %0 = graph.slice %x from [0] by [9223372036854775807] : <[4] x f32> -> <[3] x f32>
  return
}

// -----

func.func @f(%x: !graph.tensor<[4] x f32>) {
  // expected-error @+2 {{is not a scalar arith or math op of 1 to 64 bits}}
  %0 = graph.map(%a = %x : f32) -> <[4] x f32> {
    %1 = arith.constant 0 : i128
    graph.yield %a : f32
  }
  return
}

// -----

func.func @f(%x: !graph.tensor<[4] x f32>) {
  // expected-error @+2 {{is not a scalar arith or math op of 1 to 64 bits}}
  %0 = graph.map(%a = %x : f32) -> <[4] x f32> {
    %1 = arith.constant 0 : i0
    graph.yield %a : f32
  }
  return
}

// -----

// expected-error @+1 {{has an unknown or malformed attribute "graph.requires"}}
func.func private @f() attributes {graph.requires = [#graph.require<i0 at_most 4, "why">]}

// -----

// expected-error @+1 {{has an unknown or malformed attribute "graph.nmae"}}
func.func private @f(!graph.tensor<[4] x f32> {graph.nmae = "x"})

// -----

// expected-error @+1 {{has an unknown or malformed attribute "graph.name"}}
func.func private @f() -> (!graph.tensor<[4] x f32> {graph.name = 3})

// -----

// expected-error @+1 {{has an unknown or malformed attribute "graph.grows"}}
func.func private @f() -> (!graph.tensor<[4] x f32> {graph.grows = 0 : i32})
    attributes {graph.cache = #sym.dims<[0, 4]>}

// -----

func.func @f(%x: !graph.tensor<[4] x ui64>) {
  // expected-error @+1 {{compares integers as signed, so it cannot take ui64}}
  %0 = graph.reduce max %x axis 0 : <[4] x ui64> -> <[1] x ui64>
  return
}

// -----

func.func @f(%x: !graph.tensor<[4] x i64>, %m: !graph.tensor<[4] x i1>) {
  %0 = graph.map(%a = %x : i64, %holds = %m : i1) -> <[4] x i64> {
    // expected-error @+1 {{cannot have guards in a graph.map, which has no coordinates}}
    %same = graph.check %a that %holds where [i0] else "it holds " "" : i64
    graph.yield %same : i64
  }
  return
}

// -----

func.func @f(%x: !graph.tensor<[4] x i8>, %at: !graph.tensor<[4] x i64>) {
  // expected-error @+1 {{cannot combine elements of type 'i8'}}
  %y = graph.scatter max %x into %x[%at : i64] : <[4] x i8> -> <[4] x i8>
  return
}

// -----

func.func @f(%x: !graph.tensor<[2, 8, 4] x f16>) {
  // expected-error @+1 {{needs a stride, a dilation and two paddings for each spatial axis}}
  %w = graph.unfold %x strides [1] dilations [1, 1] before [0] after [0] : <[2, 8, 4] x f16> -> <[2, 6, 3, 4] x f16>
  return
}

// -----

func.func @f(%x: !graph.tensor<[2, 8, 4] x f16>) {
  // expected-error @+1 {{needs strides and dilations from 1 to 2147483647}}
  %w = graph.unfold %x strides [0] dilations [1] before [0] after [0] : <[2, 8, 4] x f16> -> <[2, 6, 3, 4] x f16>
  return
}

// -----

func.func @f(%x: !graph.tensor<[2, 8, 4] x f16>) {
  // expected-error @+1 {{cannot turn}}
  %w = graph.unfold %x strides [1] dilations [1] before [0] after [0] : <[2, 8, 4] x f16> -> <[2, 6, 3, 3] x f16>
  return
}

// -----

func.func @f(%x: !graph.tensor<[2, 8, 4] x f16>) {
  // expected-error @+1 {{needs a constant number of taps, not n}}
  %w = graph.unfold %x strides [1] dilations [1] before [0] after [0] : <[2, 8, 4] x f16> -> <[2, 6, n, 4] x f16>
  return
}

// -----

func.func @f(%x: !graph.tensor<[2, 8, 4] x f16>) {
  // expected-error @+1 {{needs paddings that depend only on lead axes, and whose sum does not}}
  %w = graph.unfold %x strides [1] dilations [1] before [i0] after [0] : <[2, 8, 4] x f16> -> <[2, 6, 3, 4] x f16>
  return
}

// -----

func.func @f(%x: !graph.tensor<[2, 8, 4] x f16>) {
  // expected-error @+1 {{has room for 2 windows along spatial axis 0, not 3}}
  %w = graph.unfold %x strides [2] dilations [2] before [0] after [0] : <[2, 8, 4] x f16> -> <[2, 3, 3, 4] x f16>
  return
}
