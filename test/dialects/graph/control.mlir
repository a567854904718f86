// RUN: warpsmith-opt %s -split-input-file -verify-diagnostics

func.func @f(%x: !graph.tensor<[8] x f32>) {
  %y = graph.loop @step(%x) for "t" below 4 carried 0 : (!graph.tensor<[8] x f32>) -> !graph.tensor<[4, 8] x f32>
  return
}
func.func private @step(%h: !graph.tensor<[8] x f32>) -> !graph.tensor<[8] x f32> {
  return %h : !graph.tensor<[8] x f32>
}

// -----

func.func @f(%x: !graph.tensor<[8] x f32>) {
  // expected-error @+1 {{must read an i64 of rank 0}}
  graph.read %x as "n" : <[8] x f32>
  return
}

// -----

func.func @f(%x: !graph.tensor<[8] x f32>) {
  // expected-error @+1 {{must call a private function that has a body}}
  %y = graph.loop @step(%x) for "t" below 4 carried 1 : (!graph.tensor<[8] x f32>) -> !graph.tensor<[8] x f32>
  return
}

// -----

func.func @f(%x: !graph.tensor<[8] x f32>) {
  // expected-error @+1 {{must pass the types that its function takes}}
  %y = graph.loop @step() for "t" below 4 carried 0 : () -> !graph.tensor<[4, 8] x f32>
  return
}
func.func private @step(%h: !graph.tensor<[8] x f32>) -> !graph.tensor<[8] x f32> {
  return %h : !graph.tensor<[8] x f32>
}

// -----

func.func @f(%x: !graph.tensor<[8] x f32>) {
  // expected-error @+1 {{must get back the types of the values that it carries}}
  %y = graph.loop @step(%x) for "t" below 4 carried 2 : (!graph.tensor<[8] x f32>) -> !graph.tensor<[8] x f32>
  return
}
func.func private @step(%h: !graph.tensor<[8] x f32>) -> !graph.tensor<[8] x f32> {
  return %h : !graph.tensor<[8] x f32>
}

// -----

func.func @f(%x: !graph.tensor<[8] x f32>) {
  // expected-error @+1 {{is conditional, so it must first carry an i1 of rank 0}}
  %y = graph.loop @step(%x) for "t" below 4 carried 1 conditional
      : (!graph.tensor<[8] x f32>) -> !graph.tensor<[8] x f32>
  return
}
func.func private @step(%h: !graph.tensor<[8] x f32>) -> !graph.tensor<[8] x f32> {
  return %h : !graph.tensor<[8] x f32>
}

// -----

func.func @f(%x: !graph.tensor<[8] x f32>) {
  // expected-error @+1 {{must give the carried values, then a stack of each other result}}
  %y = graph.loop @step(%x) for "t" below 4 carried 0 : (!graph.tensor<[8] x f32>) -> !graph.tensor<[8] x f32>
  return
}
func.func private @step(%h: !graph.tensor<[8] x f32>) -> !graph.tensor<[8] x f32> {
  return %h : !graph.tensor<[8] x f32>
}
