// A recurrence's product by mma.sync. The sums have a row for each unit and gate, and a column for
// each sample.

#include "passes/schedules/parts/MmaEngine.h"
#include "passes/schedules/recurrence/CellPlan.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

static constexpr int mmaSize = CellPlan::mmaSize, perRegister = 2;

/// The warps take turns along the rows, and each has all samples.
static Layout sumsLayout(const CellPlan &plan) {
  constexpr int across = CellPlan::mmaSamples;
  return {{{2, {0, 1}},
           {2, {mmaSize / 2, 0}},
           {plan.samples() / across, {0, across}},
           {plan.unitsPerThread, {plan.warps() * mmaSize, 0}}},
          {{4, {0, 2}}, {8, {1, 0}}},
          {{plan.warps(), {mmaSize, 0}}}};
}

CellProduct prepareMma(const CellBlock &block) {
  KernelBuilder &kernel = block.kernel;
  const CellPlan &plan = block.plan;
  Layout layout = sumsLayout(plan), left = leftOperandLayout(layout, mmaSize, perRegister);
  Value shared = plan.sharedDepth
                     ? kernel.allocArray(block.weights.elementType, plan.weightElements())
                     : Value();
  auto placeOf = [&plan](int k) {
    return Indices::row() * plan.weightPitch() + k + Indices::column();
  };
  // Null for the slices in shared memory, where each thread reads only what it has stored.
  Values kept;
  for (int k = 0; k < plan.depth(); k += mmaSize) {
    kept.push_back(block.loadWeights(left, perRegister, floorDiv(Indices::row(), plan.gates),
                                     mod(Indices::row(), plan.gates), k + Indices::column()));
    if (k < plan.sharedDepth)
      kernel.scatterShared(std::exchange(kept.back(), nullptr), shared, perRegister, placeOf(k));
  }

  return [=, &block, &kernel, &plan](const Dim &copy) {
    Layout right = rightOperandLayout(layout, mmaSize, perRegister);
    // An instruction waits for the one before it on the same sums, so few sums are kept in halves.
    Values sums(layout.registerCount() <= 8 && kept.size() > 1 ? 2 : 1);
    for (auto [slice, weights] : llvm::enumerate(kept)) {
      int k = int(slice) * mmaSize;
      Value state = block.loadState(right, copy, Indices::row(), k + Indices::column());
      Value own = weights ? weights : kernel.gatherShared(shared, left, perRegister, placeOf(k));
      Value &sum = sums[slice % sums.size()];
      sum = mmaSync.issue(kernel, layout, {own, state}, sum);
    }
    kernel.scatterShared(sums.size() == 1 ? sums[0] : kernel.add(sums[0], sums[1]), block.parts, 1,
                         Indices::column() * plan.partPitch() + Indices::row(),
                         plan.units() * plan.gates - 1 - Indices::row());
  };
}

} // namespace warpsmith::schedules
