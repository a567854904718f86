// RUN: warpsmith-opt %s --scalars-to-llvm \
// RUN:   | FileCheck %s --implicit-check-not='{{(arith|math|scf|cf)\.}}'

// CHECK-LABEL: llvm.func @math
llvm.func @math(%x: f32, %wide: f64) {
  // CHECK: llvm.call @__nv_expf(%arg0)
  // CHECK: llvm.call @__nv_erf(%arg1)
  // CHECK: llvm.fadd %arg0, %arg0 {fastmathFlags = #llvm.fastmath<contract>}
  %exp = math.exp %x : f32
  %erf = math.erf %wide : f64
  %sum = arith.addf %x, %x fastmath<contract> : f32
  llvm.return
}

// CHECK-LABEL: llvm.func @control_flow
llvm.func @control_flow(%from: i32, %to: i32, %step: i32) {
  // CHECK: llvm.icmp "slt"
  // CHECK: llvm.cond_br
  scf.for %i = %from to %to step %step : i32 {
    // CHECK: llvm.sdiv
    // CHECK: llvm.select
    %floor = arith.floordivsi %i, %step : i32
    // CHECK: nvvm.barrier0
    nvvm.barrier0
  }
  llvm.return
}
