#include "passes/graph/fusion/Passes.h"

namespace warpsmith::graph {
namespace {

#define GEN_PASS_REGISTRATION
#include "passes/graph/fusion/Passes.h.inc"

} // namespace

void buildFusionPipeline(mlir::OpPassManager &manager, const FusionOptions &options) {
  mlir::OpPassManager &onModel = manager.nest<mlir::func::FuncOp>();
  onModel.addPass(createFuse(options.fuse));
  onModel.addPass(createCheckNarrowing());
  onModel.addPass(createPackWeights());
  onModel.addPass(createPlanMemory(options.memory));
}

void registerFusionPasses() { registerPasses(); }

} // namespace warpsmith::graph
