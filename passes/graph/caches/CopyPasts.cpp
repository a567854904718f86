// `--graph-copy-pasts`: a product stores only the new positions of a cache, so these add the old.

#include "dialects/graph/Caches.h"
#include "passes/graph/Passes.h"
#include "passes/graph/rewrite/Draft.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_COPYPASTS
#include "passes/graph/Passes.h.inc"

namespace {

/// Creates one kernel for outputs of one type, and makes their products append to its results.
void copyPasts(OpBuilder &builder, func::FuncOp model, ArrayRef<OpOperand *> outputs) {
  ArrayRef<Dim> present = shapeOf(outputs.front()->get());
  Draft draft(NameLoc::get(builder.getStringAttr("past")), present);
  for (Dim &extent : draft.domain)
    if (extent == Dim::symbol(cache::room) || extent == Dim::symbol(cache::capacity))
      extent = getCacheExtents(model)->before * Dim::symbol(cache::apart);
  // A pool of pages has no length, and is copied whole.
  if (!getCacheExtents(model))
    draft.domain.front() *= Dim::symbol(cache::apart);
  for (OpOperand *output : outputs) {
    Value past = model.getArgument(*getContinuedInput(model, output->getOperandNumber()));
    draft.addCopy(past, rowMajor(shapeOf(past)), {}, present, {});
  }
  OpKind copy = std::move(draft).create(builder);
  for (auto [output, copied] : llvm::zip_equal(outputs, copy->getResults()))
    setAppendedTo(cast<OpResult>(output->get()), copied);
}

struct CopyPasts : impl::CopyPastsBase<CopyPasts> {
  void rewrite(Block &body, const Ranges &) override {
    // More would not fit a thread's registers.
    constexpr size_t cachesPerKernel = 16;
    llvm::MapVector<Type, SmallVector<OpOperand *>> byType;
    for (OpOperand &output : body.getTerminator()->getOpOperands())
      if (getContinuedInput(getOperation(), output.getOperandNumber()) &&
          (output.get().getDefiningOp<Product>() || !getCacheExtents(getOperation())))
        byType[output.get().getType()].push_back(&output);
    auto builder = OpBuilder::atBlockBegin(&body);
    for (ArrayRef<OpOperand *> rest : llvm::make_second_range(byType))
      for (; !rest.empty(); rest = rest.drop_front(std::min(rest.size(), cachesPerKernel)))
        copyPasts(builder, getOperation(), rest.take_front(cachesPerKernel));
  }
};

} // namespace
} // namespace warpsmith::graph
