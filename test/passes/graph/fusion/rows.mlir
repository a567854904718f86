// RUN: warpsmith-opt %s --split-input-file --graph-fuse | FileCheck %s --implicit-check-not=graph.rows

!x = !graph.tensor<[batch, seq, 128] x f16>
!sum = !graph.tensor<[batch, seq, 1] x f32>

// The residual is stored on the side by the norm that reads it first.
// CHECK-LABEL: @residual_norm
// CHECK: graph.rows(%arg0, %arg1) over [batch*seq, 128]
// CHECK: %[[H:.*]] = arith.addf
// CHECK-NEXT: graph.store %[[H]] to 0[128*i0 + i1]
// CHECK: graph.row_reduce sum
// CHECK-NOT: graph.load
// CHECK: graph.store %{{.*}} to 1[128*i0 + i1]
func.func @residual_norm(%x: !x, %skip: !x) -> (!x, !x) {
  %h = graph.map(%a = %x : f16, %b = %skip : f16) -> !x {
    %r = arith.addf %a, %b : f32
    graph.yield %r : f32
  }
  %square = graph.map(%a = %h : f16) -> !x {
    %r = arith.mulf %a, %a : f32
    graph.yield %r : f32
  }
  %sum = graph.reduce sum %square axis 2 : !x -> !sum
  %sums = graph.broadcast %sum : !sum -> <[batch, seq, 128] x f32>
  %y = graph.map(%a = %h : f16, %b = %sums : f32) -> !x {
    %scale = math.rsqrt %b : f32
    %r = arith.mulf %a, %scale : f32
    graph.yield %r : f32
  }
  return %h, %y : !x, !x
}

// -----

!x = !graph.tensor<[seq, 512] x f16>
!sum = !graph.tensor<[seq, 1] x f16>

// The square could join the product, but that would store a second tensor.
// CHECK-LABEL: @square_stays_with_the_norm
// CHECK: %[[H:.*]] = graph.matmul
// CHECK: graph.rows(%[[H]])
// CHECK: arith.mulf
func.func @square_stays_with_the_norm(%x: !x, %w: !graph.tensor<[512, 512] x f16>) -> (!x, !sum) {
  %h = graph.dot %x, %w : !x, <[512, 512] x f16> -> !x
  %square = graph.map(%a = %h : f16) -> !x {
    %r = arith.mulf %a, %a : f32
    graph.yield %r : f32
  }
  %sum = graph.reduce sum %square axis 1 : !x -> !sum
  return %h, %sum : !x, !sum
}

// -----

!x = !graph.tensor<[seq, 64] x f32>
!column = !graph.tensor<[1, 64] x f32>

// Any axis can be the row, and reductions over the same rows share a kernel.
// CHECK-LABEL: @columns
// CHECK: graph.rows(%arg0) over [64, seq]
// CHECK: graph.load 0[i0 + 64*i1]
// CHECK: graph.row_reduce max
// CHECK: graph.row_reduce min
func.func @columns(%x: !x) -> (!column, !column) {
  %high = graph.reduce max %x axis 0 : !x -> !column
  %low = graph.reduce min %x axis 0 : !x -> !column
  return %high, %low : !column, !column
}

// -----

!x = !graph.tensor<[seq, 64] x f16>
!half = !graph.tensor<[seq, 32] x f16>

// CHECK-LABEL: @rotate_half
// CHECK: graph.rows(%arg0) over [seq, 64]
// CHECK: graph.load 0[64*i0 + i1 + 32] where [-i1 + 31]
// CHECK: graph.load 0[64*i0 + i1 - 32] where [i1 - 32]
// CHECK: arith.select
func.func @rotate_half(%x: !x) -> !x {
  %low = graph.slice %x from [0, 0] by [1, 1] : !x -> !half
  %high = graph.slice %x from [0, 32] by [1, 1] : !x -> !half
  %y = graph.concat %high, %low axis 1 : !half, !half -> !x
  return %y : !x
}

// -----

!x = !graph.tensor<[seq, 64] x f16>
!table = !graph.tensor<[512, 64] x f16>
!ids = !graph.tensor<[seq, 1] x i64>

// CHECK-LABEL: @embedding
// CHECK: graph.rows(%arg1, %arg0) over [seq, 64]
// CHECK: graph.load 0[i0] : i64
// CHECK: arith.minsi
// CHECK: graph.load 1[i1] plus
func.func @embedding(%table: !table, %ids: !ids) -> !x {
  %all = graph.broadcast %ids : !ids -> <[seq, 64] x i64>
  %y = graph.gather %table[%all : i64, axis 1] : !table -> !x
  return %y : !x
}

// CHECK-LABEL: @scatter
// CHECK: %[[COPY:.*]] = graph.rows(%arg0) over [32768]
// CHECK: graph.rows(%[[COPY]], %arg1, %arg2) over [seq, 64] in_place
// CHECK: graph.store {{.*}} plus {{.*}} if
func.func @scatter(%table: !table, %ids: !ids, %x: !x) -> !table {
  %all = graph.broadcast %ids : !ids -> <[seq, 64] x i64>
  %y = graph.scatter %x into %table[%all : i64, axis 1] : !x -> !table
  return %y : !table
}

// -----

!x = !graph.tensor<[seq, 64] x f32>
!line = !graph.tensor<[64] x f32>

// Cheap work is repeated under a broadcast, and costly work is stored.
// CHECK-LABEL: @recomputation
// CHECK: graph.rows(%arg1) over [64]
// CHECK: math.cos
// CHECK: graph.rows({{.*}}) over [seq, 64]
// CHECK: arith.negf
func.func @recomputation(%x: !x, %angles: !line) -> !x {
  %cos = graph.map(%a = %angles : f32) -> !line {
    %r = math.cos %a : f32
    graph.yield %r : f32
  }
  %negated = graph.map(%a = %angles : f32) -> !line {
    %r = arith.negf %a : f32
    graph.yield %r : f32
  }
  %costly = graph.broadcast %cos : !line -> !x
  %cheap = graph.broadcast %negated : !line -> !x
  %y = graph.map(%a = %x : f32, %b = %costly : f32, %c = %cheap : f32) -> !x {
    %r = math.fma %a, %b, %c : f32
    graph.yield %r : f32
  }
  return %y : !x
}

// CHECK-LABEL: @tables_share_a_kernel
// CHECK: :2 = graph.rows(%arg0) over [64]
// CHECK: graph.rows({{.*}}) over [seq, 64]
func.func @tables_share_a_kernel(%angles: !line) -> !x {
  %cos = graph.map(%a = %angles : f32) -> !line {
    %r = math.cos %a : f32
    graph.yield %r : f32
  }
  %sin = graph.map(%a = %angles : f32) -> !line {
    %r = math.sin %a : f32
    graph.yield %r : f32
  }
  %cosines = graph.broadcast %cos : !line -> !x
  %sines = graph.broadcast %sin : !line -> !x
  %y = graph.map(%a = %cosines : f32, %b = %sines : f32) -> !x {
    %r = arith.addf %a, %b : f32
    graph.yield %r : f32
  }
  return %y : !x
}

// Each output is a buffer of its own.
// CHECK-LABEL: @copies
// CHECK: %[[A:.*]] = graph.rows(%arg0) over [64*seq]
// CHECK: %[[B:.*]] = graph.rows(%arg0) over [64*seq]
// CHECK: return %[[A]], %[[B]]
func.func @copies(%x: !x) -> (!x, !x) {
  return %x, %x : !x, !x
}

// CHECK-LABEL: @empty_depth
// CHECK: graph.rows() over [64*seq]
// CHECK: arith.constant 0.0
func.func @empty_depth(%x: !graph.tensor<[seq, 0] x f32>, %w: !graph.tensor<[0, 64] x f32>) -> !x {
  %y = graph.dot %x, %w : <[seq, 0] x f32>, <[0, 64] x f32> -> !x
  return %y : !x
}
