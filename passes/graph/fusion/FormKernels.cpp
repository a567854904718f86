// `--graph-form-kernels`: plans the kernels, and creates an op-kind for each.

#include "dialects/graph/FusionMarks.h"
#include "dialects/graph/Model.h"
#include "passes/graph/Passes.h"
#include "passes/graph/fusion/Plan.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_FORMKERNELS
#include "passes/graph/Passes.h.inc"

namespace {

/// Creates the kernel's op, and points the buffers that it fills at its results.
Operation *createKernel(OpBuilder &builder, FusionPlan &plan, const Kernel &kernel,
                        ArrayRef<Value> residents) {
  if (Operation *foreign = kernel.anchor; foreign && !isPrimitive(foreign)) {
    for (OpOperand &operand : foreign->getOpOperands())
      operand.set(plan.getPlainBuffer(operand.get())->value);
    foreign->removeAttr(sortsAttr);
    foreign->moveBefore(builder.getBlock(), builder.getInsertionPoint());
    return foreign;
  }
  SmallVector<Buffer *> filled;
  if (auto scatter = dyn_cast_if_present<ScatterOp>(kernel.anchor))
    filled.push_back(plan.getPlainBuffer(scatter));
  for (Value resident : residents)
    llvm::append_range(filled, plan.buffersOf(resident));
  OpKind op = scalarize(plan, kernel, residents).create(builder);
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

  // Kernels that need only inputs and weights run late, to keep their results alive briefly.
  for (Operation *op : llvm::reverse(independent))
    sinkToFirstUser(op);
  eraseDeadOps(plan.body);
}

struct FormKernels : impl::FormKernelsBase<FormKernels> {
  using Base::Base;

  void rewrite(Block &body, const Ranges &ranges) override {
    Attentions attentions;
    if (attention) {
      attentions = findAttentions(body);
      absorbScalesAndLengths(body, ranges, attentions);
      delayLogSumExps(body, attentions);
    }
    if (!attentions.byOutput.empty())
      getOperation()->setAttr(unalignedAttr, UnitAttr::get(&getContext()));
    QuantizedProducts quantized = findQuantizedProducts(body, ranges, attentions);
    GroupedProducts grouped = findGroupedProducts(body, ranges, attentions, quantized);
    FusionPlan plan(body, ranges, std::move(attentions));
    plan.quantized = std::move(quantized);
    plan.grouped = std::move(grouped);
    assignKernels(plan, rowEpilogues);
    chooseBuffers(plan);
    createKernels(plan);
    // The outputs that are caches have become buffers with spare positions.
    getOperation().setType(getOperation().getFunctionType().clone(
        body.getArgumentTypes(), body.getTerminator()->getOperandTypes()));
  }
};

} // namespace
} // namespace warpsmith::graph
