// `--graph-plan-memory`. Sizes are symbolic, so the workspace is a row of slots, each as large as
// the largest tensor in it. A tensor takes the free slot that fits it best at typical sizes.
// Each stage has slots of its own, since the host may learn their sizes only as it begins.

#include "dialects/graph/Caches.h"
#include "dialects/graph/Constants.h"
#include "dialects/graph/Control.h"
#include "dialects/graph/Model.h"
#include "dialects/graph/Storage.h"
#include "passes/graph/Passes.h"
#include "passes/graph/rewrite/IndexMaps.h"

#include <deque>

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

struct Stage {
  /// The function, or a control op.
  Operation *start;
  Slots slots;
  Dims offsets;
};

struct Place {
  Stage *stage = nullptr;
  size_t slot = 0;
};

auto getPlacingOps(func::FuncOp model) {
  return llvm::make_filter_range(llvm::make_pointer_range(model.front()),
                                 [](Operation *op) { return isa<OpKind>(op) || isControl(op); });
}

struct PlanMemoryPass : impl::PlanMemoryBase<PlanMemoryPass> {
  using Base::Base;

  /// Where each tensor that lives in the workspace is.
  DenseMap<Value, Place> assign(func::FuncOp model, std::deque<Stage> &stages) const {
    DenseMap<Value, Place> placeOf;
    DenseMap<Value, unsigned> usesLeft;
    auto release = [&](Value tensor) {
      placeOf[tensor].stage->slots.release(placeOf[tensor].slot);
    };
    stages.push_back({model, Slots(getRanges(model))});
    for (Operation *op : getPlacingOps(model)) {
      if (isControl(op))
        stages.push_back({op, Slots(getRanges(model))});
      for (OpResult result : op->getResults()) {
        if (getOutputNumber(getLastVersion(result)))
          continue;
        Value tied = getUpdated(result);
        Place place = tied ? placeOf.lookup(tied)
                           : Place{&stages.back(), stages.back().slots.take(typeOf(result))};
        placeOf[result] = place;
        usesLeft[result] = result.getNumUses();
        usesLeft.erase(tied);
      }
      if (!reuse)
        continue;
      for (Value operand : op->getOperands())
        if (usesLeft.contains(operand) && --usesLeft[operand] == 0)
          release(operand);
      for (Value result : op->getResults())
        if (result.use_empty())
          release(result);
    }
    return placeOf;
  }

  void rewrite(Block &, const Ranges &) override {
    func::FuncOp model = getOperation();
    std::deque<Stage> stages;
    DenseMap<Value, Place> placeOf = assign(model, stages);
    for (Stage &stage : stages) {
      stage.offsets = stage.slots.layOut();
      if (stage.offsets.back().hasOverflowed()) {
        emitError(model.getLoc(), "the size of the workspace does not fit in 64 bits");
        return signalPassFailure();
      }
      stage.start->setDiscardableAttr(workspaceAttr,
                                      sym::DimAttr::get(&getContext(), stage.offsets.back()));
    }
    for (Operation *op : getPlacingOps(model)) {
      Dims own;
      for (Value result : op->getResults()) {
        Place place = placeOf.lookup(result);
        own.push_back(place.stage ? place.stage->offsets[place.slot] : -1);
      }
      op->setDiscardableAttr(offsetsAttr, sym::DimsAttr::get(&getContext(), own));
    }
  }
};

} // namespace
} // namespace warpsmith::graph
