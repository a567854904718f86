// RUN: warpsmith-opt %s --split-input-file --graph-fuse --graph-plan-memory --verify-diagnostics

// expected-error @below {{must have exactly one block}}
func.func private @declared()

// -----

// expected-error @below {{must take only graph tensors}}
func.func @scalar(%x: f32) -> f32 {
  return %x : f32
}

// -----

func.func @stray() -> f32 {
  // expected-error @below {{is neither a primitive nor an op-kind}}
  %x = arith.constant 1.0 : f32
  return %x : f32
}

// -----

!x = !graph.tensor<[4611686018427387904*n] x f32>
!y = !graph.tensor<[n] x f32>

func.func @offset(%x: !x) -> !y {
  %a = graph.slice %x from [0] by [4611686018427387904] : !x -> !y
  // expected-error @below {{an element offset does not fit in 64 bits}}
  %b = graph.slice %a from [0] by [4] : !y -> !y
  return %b : !y
}

// -----

!x = !graph.tensor<[4611686018427387904] x f32>

// expected-error @below {{the size of the workspace does not fit in 64 bits}}
func.func @workspace(%x: !x) -> !x {
  %a = graph.scan %x axis 0 : !x
  %b = graph.scan %a axis 0 : !x
  return %b : !x
}
