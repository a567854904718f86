// `--graph-fuse`: plans the kernels, emits them, and tidies the result.

#include "dialects/graph/Model.h"
#include "passes/graph/fusion/GrowCaches.h"
#include "passes/graph/fusion/MergeSiblings.h"
#include "passes/graph/fusion/Passes.h"
#include "passes/graph/fusion/Steps.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_FUSE
#include "passes/graph/fusion/Passes.h.inc"

namespace {

/// Adds the kernel's op at the builder's place, and tells its buffers about it.
Operation *createKernel(OpBuilder &builder, FusionPlan &plan, const Kernel &kernel,
                        ArrayRef<Value> residents) {
  if (Operation *foreign = kernel.anchor; foreign && !isPrimitive(foreign)) {
    for (OpOperand &operand : foreign->getOpOperands())
      operand.set(plan.getPlainBuffer(operand.get())->value);
    foreign->moveBefore(builder.getBlock(), builder.getInsertionPoint());
    return foreign;
  }
  SmallVector<Buffer *> filled;
  if (auto scatter = dyn_cast_if_present<ScatterOp>(kernel.anchor))
    filled.push_back(plan.getPlainBuffer(scatter));
  for (Value resident : residents)
    llvm::append_range(filled, plan.buffersOf(resident));
  OpKind op = emitKernel(plan, kernel, residents).create(builder);
  for (auto [buffer, result] : llvm::zip_equal(filled, op->getResults()))
    buffer->value = result;
  return op;
}

void sinkToFirstUser(Operation *op) {
  auto users = op->getUsers();
  auto first = llvm::min_element(users, std::mem_fn(&Operation::isBeforeInBlock));
  if (first != users.end() && isa<OpKind>(*first))
    op->moveBefore(*first);
}

void createKernels(FusionPlan &plan) {
  DenseMap<const Kernel *, SmallVector<Value>> residents;
  for (Operation &op : plan.body)
    for (Value result : op.getResults())
      if (Kernel *kernel = plan.kernelOf(result))
        residents[kernel].push_back(result);
  auto order = llvm::to_vector(llvm::make_pointer_range(plan.kernels));
  llvm::sort(order, [](const Kernel *a, const Kernel *b) { return a->runsBefore(*b); });

  Operation *terminator = plan.body.getTerminator();
  OpBuilder builder(terminator);
  SmallVector<Operation *> independent;
  for (const Kernel *kernel : order) {
    Operation *op = createKernel(builder, plan, *kernel, residents[kernel]);
    if (kernel->level == 0)
      independent.push_back(op);
  }
  terminator->setOperands(llvm::map_to_vector(plan.outputs, std::mem_fn(&Buffer::value)));

  // What depends only on inputs and weights would otherwise all be alive from the start.
  for (Operation *op : llvm::reverse(independent))
    sinkToFirstUser(op);
  eraseDeadOps(plan.body);
}

LogicalResult checkFusible(func::FuncOp model) {
  if (!model.getBody().hasOneBlock())
    return model.emitOpError("must have exactly one block to be fused");
  auto areTensors = [](TypeRange types) { return llvm::all_of(types, llvm::IsaPred<TensorType>); };
  if (!areTensors(model.getArgumentTypes()))
    return model.emitOpError("must take only graph tensors to be fused");
  for (Operation &op : model.front().without_terminator())
    if (!isPrimitive(&op) && !isa<OpKind>(op))
      return op.emitOpError("is neither a primitive nor an op-kind, so it cannot be fused");
  return success();
}

LogicalResult checkOffsetsFit(func::FuncOp model) {
  WalkResult walk = model.walk([](Operation *op) {
    if (llvm::none_of(getExpressions(op), std::mem_fn(&Dim::hasOverflowed)))
      return WalkResult::advance();
    emitError(op->getLoc(), "an element offset does not fit in 64 bits");
    return WalkResult::interrupt();
  });
  return failure(walk.wasInterrupted());
}

struct FusePass : impl::FuseBase<FusePass> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp model = getOperation();
    if (failed(checkFusible(model)))
      return signalPassFailure();
    Block &body = model.front();
    DenseSet<Attribute> joinedWeights = mergeSiblingProducts(body);
    prepareForFusion(body);
    if ((caches || deviceLength) && failed(widenCaches(model, deviceLength)))
      return signalPassFailure();
    Ranges ranges = getRanges(model);
    Attentions attentions = attention ? findAttentions(body, ranges) : Attentions();
    splitLongReductions(body, ranges, attentions);
    QuantizedProducts quantized = findQuantizedProducts(body, ranges, attentions);
    FusionPlan plan(body, ranges, std::move(attentions));
    plan.quantized = std::move(quantized);
    findResidences(plan, rowEpilogues);
    chooseBuffers(plan);
    createKernels(plan);

    absorbFeeders(body, ranges, joinedWeights);
    skipCachedPositions(model);
    mergeFeeders(body, ranges);
    mergeGatedProducts(body);
    if (prologues)
      mergePrologues(body, ranges);
    for (OpKind op : llvm::to_vector(body.getOps<OpKind>()))
      simplifyDomain(op, ranges);
    mergeSegments(body, ranges);
    resolveMasks(body, ranges);
    alignFactors(body, ranges);
    copyPasts(model);
    if (deviceLength)
      moveLengthToDevice(model);

    IRRewriter rewriter(model.getContext());
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, model);
    if (failed(checkOffsetsFit(model)))
      signalPassFailure();
  }
};

} // namespace
} // namespace warpsmith::graph
