// Lowering from the tile dialect to the LLVM dialect.

#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace warpsmith::lower {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/lower/Passes.h.inc"

/// `--tile-lower`. It takes kernels whose shared memory is allocated.
inline void buildLoweringPipeline(mlir::OpPassManager &passes, bool stopAtNvvm = false) {
  passes.addPass(createApproximateMath());
  passes.addPass(createTileToNvvm());
  passes.addPass(mlir::createCSEPass());
  if (!stopAtNvvm)
    passes.addPass(createScalarsToLlvm());
}

} // namespace warpsmith::lower
