// `--graph-split-gates`. Slices of a product would take a kernel after it, in each round of a loop.
// Sums of terms for each slice share one kernel with the work on them.

#include "dialects/graph/Control.h"
#include "dialects/graph/Model.h"
#include "passes/graph/Passes.h"
#include "passes/graph/fusion/Convolution.h"
#include "passes/graph/fusion/Plan.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_SPLITGATES
#include "passes/graph/Passes.h.inc"

namespace {

/// Whether the product has few rows, and a square of weights for each of a few gates.
bool multipliesFewStates(DotOp dot, const Ranges &ranges) {
  constexpr int64_t fewSamples = 4;
  const Dim &width = shapeOf(dot.getLhs()).back();
  auto hasGates = [&](int64_t gates) { return shapeOf(dot).back() == gates * width; };
  return isa<FloatType>(elementTypeOf(dot)) && ranges.provablyLess(0, width) &&
         ranges.provablyLessOrEqual(shapeOf(dot).end()[-2], fewSamples) &&
         llvm::any_of(llvm::seq_inclusive<int64_t>(1, RecurrenceOp::maxGates), hasGates);
}

/// Whether the op is a slice that takes a run of each row.
bool takesColumns(Operation *op) {
  auto slice = dyn_cast<SliceOp>(op);
  return slice && shapeOf(slice).drop_back() == shapeOf(slice.getInput()).drop_back() &&
         llvm::all_of(slice.getSteps(), [](int64_t step) { return step == 1; });
}

/// Computes `part`, which holds the product's columns from `first` on, as sums of terms.
void replaceColumns(DotOp dot, Value part, const Dim &first) {
  TensorBuilder builder(dot.getLoc(), dot);
  size_t axis = rankOf(dot) - 1;
  Dims shape(shapeOf(dot));
  shape.back() = shapeOf(part).back();
  Value weights = builder.sliceAxis(dot.getRhs(), axis, first, shape.back());
  auto own = DotOp::create(builder, dot.getType().withShape(shape), dot.getLhs(), weights);
  part.replaceAllUsesWith(builder.reshape(createSumOfTerms(builder, own), shapeOf(part)));
}

void splitGates(DotOp dot) {
  Value sums = dot;
  if (auto reshape = dot->hasOneUse() ? dyn_cast<ReshapeOp>(*dot->user_begin()) : nullptr;
      reshape && shapeOf(reshape).take_back() == shapeOf(dot).take_back())
    sums = reshape;
  if (llvm::all_of(sums.getUsers(), takesColumns))
    for (auto slice : llvm::map_range(sums.getUsers(), llvm::CastTo<SliceOp>))
      replaceColumns(dot, slice, slice.getStarts().back());
  else if (isGiven(skipViews(dot.getRhs())))
    replaceColumns(dot, dot, 0);
}

struct SplitGates : impl::SplitGatesBase<SplitGates> {
  void runOnOperation() override {
    // A GRU has two products. More are the layers of a model, whose weights may be quantised.
    constexpr size_t mostProducts = 2;
    SetVector<func::FuncOp> steps;
    getOperation().walk([&](LoopOp loop) {
      // A branch is a loop of at most one round.
      if (getRanges(loop->getParentOfType<func::FuncOp>()).bounds(loop.getCount()).hi > 1)
        steps.insert(loop.getFunction());
    });
    for (func::FuncOp step : steps) {
      auto dots = llvm::to_vector(step.getOps<DotOp>());
      if (dots.size() > mostProducts || hasControl(step) || hasWindows(step.front()))
        continue;
      for (DotOp dot : dots)
        if (multipliesFewStates(dot, getRanges(step)))
          splitGates(dot);
      eraseDeadOps(step.front());
    }
  }
};

} // namespace
} // namespace warpsmith::graph
