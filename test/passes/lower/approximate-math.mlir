// RUN: warpsmith-opt %s --tile-approximate-math | FileCheck %s

// CHECK-LABEL: @instructions
func.func @instructions(%x: f32) -> (f32, f32, f32, f32) {
  // CHECK: %[[LOG2E:.*]] = arith.constant 1.44269502
  // CHECK: %[[SCALED:.*]] = arith.mulf %arg0, %[[LOG2E]]
  // CHECK: "llvm.nvvm.ex2.approx.ftz.f32"(%[[SCALED]])
  // CHECK: "llvm.nvvm.sqrt.approx.f"(%arg0)
  // CHECK: "llvm.nvvm.rsqrt.approx.f"(%arg0)
  // CHECK: "llvm.tanh.f32"(%arg0) {fastmathFlags = #llvm.fastmath<afn>}
  %exp = math.exp %x fastmath<afn> : f32
  %sqrt = math.sqrt %x fastmath<afn> : f32
  %rsqrt = math.rsqrt %x fastmath<afn> : f32
  %tanh = math.tanh %x fastmath<afn> : f32
  return %exp, %sqrt, %rsqrt, %tanh : f32, f32, f32, f32
}

// CHECK-LABEL: @erf_is_one_tanh
func.func @erf_is_one_tanh(%x: f32) -> f32 {
  // CHECK: arith.minnumf
  // CHECK-COUNT-2: math.fma
  // CHECK: %[[Y:.*]] = llvm.call_intrinsic "llvm.tanh.f32"
  // CHECK-NEXT: return %[[Y]]
  %y = math.erf %x fastmath<afn> : f32
  return %y : f32
}

// CHECK-LABEL: @quotients_are_products
func.func @quotients_are_products(%x: f32, %y: f32) -> (f32, f32) {
  // CHECK: "llvm.nvvm.rcp.approx.ftz.f"
  // CHECK: %[[QUARTER:.*]] = arith.constant 2.500000e-01
  // CHECK-NEXT: arith.mulf %arg0, %[[QUARTER]]
  // CHECK-NOT: arith.divf
  %four = arith.constant 4.0 : f32
  %by_value = arith.divf %x, %y fastmath<afn> : f32
  %by_constant = arith.divf %x, %four fastmath<afn> : f32
  return %by_value, %by_constant : f32, f32
}

// What has no approximation here loses the flag, so that libdevice does not use its own.
// CHECK-LABEL: @exact
func.func @exact(%x: f32, %wide: f64) -> (f32, f32, f64) {
  // CHECK-NEXT: math.exp %arg0 : f32
  // CHECK-NEXT: math.sin %arg0 fastmath<contract> : f32
  // CHECK-NEXT: math.exp %arg1 : f64
  %unmarked = math.exp %x : f32
  %sine = math.sin %x fastmath<afn,contract> : f32
  %double = math.exp %wide fastmath<afn> : f64
  return %unmarked, %sine, %double : f32, f32, f64
}
