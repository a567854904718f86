// A recurrence's product by mma.sync. The sums have a row for each unit and gate, and a column for
// each sample.

#include "passes/schedules/parts/MmaEngine.h"
#include "passes/schedules/recurrence/CellPlan.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

static constexpr int mmaSize = CellPlan::mmaSize, perRegister = 2;

CellProduct prepareMma(const CellBlock &block) {
  KernelBuilder &kernel = block.kernel;
  const CellPlan &plan = block.plan;
  Layout layout = mmaSync.accumulatorLayout(
      {plan.warps() * plan.unitsPerThread * mmaSize, plan.samples()}, {plan.warps(), 1});
  Values kept;
  for (int k = 0; k < plan.depth(); k += mmaSize)
    kept.push_back(block.loadWeights(leftOperandLayout(layout, mmaSize, perRegister), perRegister,
                                     floorDiv(Indices::row(), plan.gates),
                                     mod(Indices::row(), plan.gates), k + Indices::column()));

  return [=, &block, &kernel, &plan](const Dim &copy) {
    Layout right = rightOperandLayout(layout, mmaSize, perRegister);
    Value sums;
    for (auto [slice, weights] : llvm::enumerate(kept)) {
      Value state =
          block.loadState(right, copy, Indices::row(), slice * mmaSize + Indices::column());
      sums = mmaSync.issue(kernel, layout, {weights, state}, sums);
    }
    kernel.scatterShared(sums, block.parts, 1,
                         Indices::column() * plan.partPitch() + Indices::row(),
                         plan.units() * plan.gates - 1 - Indices::row());
  };
}

} // namespace warpsmith::schedules
