// The passes between the tile dialect and the LLVM dialect, in the order that they run.

include "mlir/Pass/PassBase.td"

def AllocateShared : Pass<"tile-allocate-shared", "::mlir::ModuleOp"> {
  let summary = "Give every user of shared memory its offset";
  let description = [{
    Places tiles, rings, their barriers and the scratch space of reductions and tickets, and
    records the total on the kernel. A kernel that needs more than its target has is an error.
  }];
}

def ApproximateMath : Pass<"tile-approximate-math", "::mlir::ModuleOp"> {
  let summary = "Use the hardware's approximations for operations marked `afn`";
  let description = [{
    The replacements are accurate to about 11 bits or better, which serves results that are stored
    in 16 bits. Everything else goes to libdevice.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
}

def TileToNvvm : Pass<"tile-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Turn each tile kernel into one thread's program";
  let description = [{
    Fragments become scalars, rings become barriers and cursors, and each tile op becomes the nvvm
    ops of the kernel's target. An op that the target lacks is an error here, since LLVM would
    abort on it. Run `tile-allocate-shared` first.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect"];
}

def ScalarsToLlvm : Pass<"scalars-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Convert what is left of scf, arith and math to the LLVM dialect";
  let description = [{
    Math functions that have no instruction become calls to libdevice.
  }];
  let dependentDialects = [
    "::mlir::cf::ControlFlowDialect", "::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect"
  ];
}
