// `--graph-plan-memory`. Sizes are symbolic, so the workspace is a row of slots, each as large as
// the largest tensor in it. A tensor takes the free slot that fits it best at typical sizes.

#include "dialects/graph/Caches.h"
#include "dialects/graph/Constants.h"
#include "dialects/graph/Model.h"
#include "dialects/graph/Storage.h"
#include "passes/graph/Passes.h"
#include "passes/graph/rewrite/IndexMaps.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_PLANMEMORY
#include "passes/graph/Passes.h.inc"

namespace {

class Slots {
public:
  explicit Slots(Ranges ranges) : ranges(std::move(ranges)) {}

  size_t take(TensorType type) {
    Dim size = ceilDiv(type.getNumElements() * getStorageBits(type.getElementType()),
                       8 * workspaceAlignment);
    constexpr int64_t typicalExtent = 256;
    int64_t typical = getTypicalValue(size, ranges, typicalExtent);
    // The smallest slot that is large enough, or else the largest.
    auto misfit = [&](const Slot &slot) {
      return std::tuple(!slot.isFree, slot.typical < typical, std::abs(slot.typical - typical));
    };
    auto best = std::ranges::min_element(slots, {}, misfit);
    Slot &slot = best != slots.end() && best->isFree ? *best : slots.emplace_back();
    slot.isFree = false;
    slot.typical = std::max(slot.typical, typical);
    if (llvm::none_of(slot.sizes, [&](const Dim &other) { return isAtMost(size, other); })) {
      llvm::erase_if(slot.sizes, [&](const Dim &other) { return isAtMost(other, size); });
      slot.sizes.push_back(size);
    }
    return &slot - slots.data();
  }

  void release(size_t slot) { slots[slot].isFree = true; }

  /// The byte offset of each slot, and then of the end.
  Dims layOut() const {
    Dims offsets{0};
    for (const Slot &slot : slots) {
      Dim largest = slot.sizes.front();
      for (const Dim &size : slot.sizes)
        largest = max(largest, size);
      offsets.push_back(offsets.back() + workspaceAlignment * largest);
    }
    return offsets;
  }

private:
  /// Sizes count units of the alignment.
  struct Slot {
    /// None is provably smaller than another.
    Dims sizes;
    int64_t typical = 0;
    bool isFree = true;
  };

  bool isAtMost(const Dim &a, const Dim &b) const { return ranges.provablyLessOrEqual(a, b); }

  Ranges ranges;
  std::vector<Slot> slots;
};

struct PlanMemoryPass : impl::PlanMemoryBase<PlanMemoryPass> {
  using Base::Base;

  /// The slot of each tensor that lives in the workspace.
  DenseMap<Value, size_t> assign(func::FuncOp model, Slots &slots) const {
    DenseMap<Value, size_t> slotOf;
    DenseMap<Value, unsigned> usesLeft;
    for (OpKind op : model.getOps<OpKind>()) {
      for (OpResult result : op->getResults()) {
        if (getOutputNumber(getLastVersion(result)))
          continue;
        Value tied = op.getTiedOperand(result.getResultNumber());
        tied = tied ? tied : getAppendedTo(result);
        size_t slot = tied ? slotOf.lookup(tied) : slots.take(typeOf(result));
        slotOf[result] = slot;
        usesLeft[result] = result.getNumUses();
        usesLeft.erase(tied);
      }
      if (!reuse)
        continue;
      for (Value operand : op->getOperands())
        if (usesLeft.contains(operand) && --usesLeft[operand] == 0)
          slots.release(slotOf[operand]);
      for (Value result : op->getResults())
        if (result.use_empty())
          slots.release(slotOf[result]);
    }
    return slotOf;
  }

  void rewrite(Block &, const Ranges &ranges) override {
    func::FuncOp model = getOperation();
    Slots slots(ranges);
    DenseMap<Value, size_t> slotOf = assign(model, slots);
    Dims offsets = slots.layOut();
    if (offsets.back().hasOverflowed()) {
      emitError(model.getLoc(), "the size of the workspace does not fit in 64 bits");
      return signalPassFailure();
    }
    for (OpKind op : model.getOps<OpKind>()) {
      Dims own;
      for (Value result : op->getResults())
        own.push_back(slotOf.contains(result) ? offsets[slotOf[result]] : -1);
      op->setDiscardableAttr(offsetsAttr, sym::DimsAttr::get(&getContext(), own));
    }
    model->setDiscardableAttr(workspaceAttr, sym::DimAttr::get(&getContext(), offsets.back()));
  }
};

} // namespace
} // namespace warpsmith::graph
