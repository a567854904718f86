// `--graph-update-in-place`: finds static caches. Fusion copies an input before it scatters into
// it, and that copy is not needed in a run whose output is in the input's buffer.

#include "dialects/graph/Caches.h"
#include "dialects/graph/Control.h"
#include "dialects/graph/Model.h"
#include "passes/graph/Passes.h"
#include "passes/graph/rewrite/Accesses.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_UPDATEINPLACE
#include "passes/graph/Passes.h.inc"

namespace {

/// The copy that the updates of `output` start from, if nothing else reads its input.
RowsOp findCopyOfInput(Value output) {
  auto op = output.getDefiningOp<RowsOp>();
  // A model reads its cache. Any other scatter keeps a copy whose size is known.
  if (!op || !op.getInPlace() || llvm::none_of(output.getUsers(), llvm::IsaPred<OpKind>))
    return nullptr;
  while (op && op.getInPlace())
    op = op.getOperand(0).getDefiningOp<RowsOp>();
  if (!op || op.getNumOperands() != 1 || op.getNumResults() != 1 ||
      !isa<BlockArgument>(op.getOperand(0)) || !op.getOperand(0).hasOneUse() ||
      op.getOperand(0).getType() != output.getType())
    return nullptr;
  StoreOp store = findOnlyStore(*op.getBody(), 0);
  auto load = store ? store.getValue().getDefiningOp<LoadOp>() : nullptr;
  return load && isPlain(load.getAddress()) && load.getOffset() == store.getOffset() ? op : nullptr;
}

struct UpdateInPlace : impl::UpdateInPlaceBase<UpdateInPlace> {
  void rewrite(Block &body, const Ranges &given) override {
    func::FuncOp model = getOperation();
    // The loader allocates the outputs of a model that has control ops.
    if (model.isPrivate() || hasControl(model))
      return;
    Ranges ranges = given;
    for (OpOperand &output : body.getTerminator()->getOpOperands()) {
      RowsOp copy = findCopyOfInput(output.get());
      if (!copy)
        continue;
      Dims domain(copy.getDomain());
      domain.front() *= Dim::symbol(cache::apart);
      copy.setDomain(domain);
      unsigned input = cast<BlockArgument>(copy.getOperand(0)).getArgNumber();
      model.setResultAttr(output.getOperandNumber(), growsAttr,
                          Builder(model).getI32IntegerAttr(int32_t(input)));
      ranges.setSymbol(cache::apart, {0, 1});
    }
    setRanges(model, ranges);
  }
};

} // namespace
} // namespace warpsmith::graph
