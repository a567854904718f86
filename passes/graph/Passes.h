// The passes between a simplified model and its schedules.

#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace warpsmith::graph {

#define GEN_PASS_DECL
#include "passes/graph/fusion/Passes.h.inc"

struct FusionOptions {
  FuseOptions fuse;
  PlanMemoryOptions memory;
};

/// Adds fusion, weight packing and memory planning to a pass manager on modules.
void buildFusionPipeline(mlir::OpPassManager &manager, const FusionOptions &options = {});

void registerFusionPasses();

} // namespace warpsmith::graph
