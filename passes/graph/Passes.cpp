#include "passes/graph/Passes.h"

#include "dialects/graph/Control.h"
#include "dialects/graph/Model.h"
#include "dialects/graph/OpKinds.h"

#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

#define GEN_PASS_REGISTRATION
#include "passes/graph/Passes.h.inc"

LogicalResult checkFusible(func::FuncOp model) {
  if (!model.getBody().hasOneBlock())
    return model.emitOpError("must have exactly one block to be fused");
  auto areTensors = [](TypeRange types) { return llvm::all_of(types, llvm::IsaPred<TensorType>); };
  if (!areTensors(model.getArgumentTypes()))
    return model.emitOpError("must take only graph tensors to be fused");
  for (Operation &op : model.front().without_terminator())
    if (!isPrimitive(&op) && !isa<OpKind>(op) && !isControl(&op))
      return op.emitOpError("is neither a primitive nor an op-kind, so it cannot be fused");
  return success();
}

} // namespace

void FusionPass::runOnOperation() {
  func::FuncOp model = getOperation();
  if (failed(checkFusible(model)))
    return signalPassFailure();
  rewrite(model.front(), getRanges(model));
  model.walk([&](Operation *op) {
    if (llvm::none_of(getExpressions(op), std::mem_fn(&Dim::hasOverflowed)))
      return WalkResult::advance();
    emitError(op->getLoc(), "an element offset does not fit in 64 bits");
    signalPassFailure();
    return WalkResult::interrupt();
  });
}

void buildConvolutionPipeline(OpPassManager &passes) {
  passes.addPass(createFoldPadding());
  passes.addPass(createFoldUpsampling());
  passes.addPass(createMoveChannelsLast());
  passes.addPass(createFoldChannelScales());
  passes.addPass(createSimplify());
}

void buildFusionPipeline(OpPassManager &passes, const FusionOptions &options) {
  passes.addPass(createFoldSinks());
  passes.addPass(createAbsorbLatents());
  passes.addPass(createMergeSiblings({.scratch = true}));
  passes.addPass(createOrderScatters());
  passes.addPass(createSumDepthwiseTaps());
  passes.addPass(createShapeWindows());
  passes.addPass(createPrepare());
  if (options.caches || options.deviceLength || options.pageSize)
    passes.addPass(createWidenCaches({options.deviceLength}));
  passes.addPass(createSumSmallProducts({options.attention}));
  passes.addPass(createFormKernels({options.attention, options.rowEpilogues}));

  passes.addPass(createAbsorbAttentionInputs());
  passes.addPass(createSkipCachedPositions());
  passes.addPass(createMergeAttentionInputs());
  passes.addPass(createMergeGated());
  if (options.prologues)
    passes.addPass(createMergePrologues());
  if (options.pageSize) {
    // Guards must be found while the length is still a symbol.
    passes.addPass(createResolveMasks({.trustsFills = true}));
    passes.addPass(createPageCaches({options.pageSize}));
  }
  passes.addPass(createFindSequences());
  passes.addPass(createSimplifyDomains());
  passes.addPass(createMergeSegments());
  passes.addPass(createSplitImageSums());
  passes.addPass(createResolveMasks());
  passes.addPass(createBatchProducts());
  passes.addPass(createAlignFactors());
  passes.addPass(createChainProducts());
  passes.addPass(createCopyPasts());
  if (options.caches)
    passes.addPass(createUpdateInPlace());
  passes.addPass(createJoinInPlace());
  passes.addPass(createFoldNorms());
  if (options.deviceLength)
    passes.addPass(createMoveLengthToDevice());
  passes.addPass(createCSEPass());
}

void registerGraphPasses() {
  registerPasses();
  PassPipelineRegistration<>("graph-tidy-convolutions",
                             "Rewrites what lies between convolutions, as compile does",
                             buildConvolutionPipeline);
  PassPipelineRegistration<FusionOptions>(
      "graph-fuse", "Regroups primitives into op-kinds, as compile does", buildFusionPipeline);
}

} // namespace warpsmith::graph
