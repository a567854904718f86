// How quantised factors change the cost of a stage.

#include "arch-tables/Costs.h"
#include "passes/schedules/matmul/MatmulConfig.h"

using namespace warpsmith::tile;

namespace warpsmith::schedules {

static QuantizedWork::Share shareOf(const MatmulPlan &plan, bool isOfA) {
  constexpr double line = 128;
  double perRequest = plan.problem.card.costs->matmul.requestShare;
  double operandBytes = plan.depth * plan.problem.elementBytes();
  QuantizedWork::Share share{0, 0};
  for (const Side &side : plan.sides()) {
    if (side.isOfA != isOfA)
      continue;
    const Matrix &matrix = side.factors.front();
    double lines = matrix.columnsFor(plan.depth) * matrix.memory.elementBytes() / line;
    share.stored += 1.0 * plan.depth * matrix.memory.elementBytes() / matrix.span / operandBytes;
    share.fetched += std::max(lines, perRequest + (1 - perRequest) * lines) * line / operandBytes;
  }
  return share;
}

static double speedOf(const MatmulPlan &plan) {
  const MatmulProblem &problem = plan.problem;
  // With very few columns a wgmma takes no less time.
  if (plan.style == MatmulStyle::Wgmma)
    return std::min(plan.tile.column / 32.0, 1.0);
  if (problem.widensCodes())
    return 1;
  // Where there is wgmma, FP8 mma.sync is made of conversions and 16-bit products.
  if (problem.target.has(Feature::Wgmma))
    return problem.card.costs->matmul.emulatedFp8Speed;
  // GeForce cards halve the rate of f32 sums, but not in the block-scaled instruction.
  constexpr double fullRate = 1024;
  double regained = problem.target.has(Feature::BlockScaledMma)
                        ? std::max(fullRate / problem.card.tensorFlopsPerClock, 1.0)
                        : 1;
  return regained * 8 / problem.operandBits();
}

static double instructionsPerStage(const MatmulPlan &plan) {
  const Quantization &quantization = *plan.problem.quantization;
  if (!plan.problem.widensCodes())
    return quantization.promotes
               ? plan.tile.row * plan.tile.column * llvm::divideCeil(plan.depth, promotedDepth)
               : 0;
  const MatmulCosts &costs = plan.problem.card.costs->matmul;
  double perWord = (quantization.rightType.isInteger() ? costs.widenInteger : costs.widenFloat) +
                   (quantization.block == 16 ? costs.widenSmallBlocks : 0) +
                   !quantization.rightZeros.empty();
  // With mma.sync, each warp widens its own copy of what it multiplies.
  double rows = 0;
  for (const Side &side : {plan.left(), plan.right()})
    if (side.factors.front().memory.elementBytes() == 1)
      rows += side.rows() * (side.isLeft ? plan.warps.column : plan.warps.row);
  return rows * plan.depth * plan.problem.elementBytes() / bytesPerRegister * perWord;
}

QuantizedWork::QuantizedWork(const MatmulPlan &plan) {
  if (!plan.problem.quantization)
    return;
  constexpr double lanesPerCycle = 128;
  a = shareOf(plan, /*isOfA=*/true);
  b = shareOf(plan, /*isOfA=*/false);
  speed = speedOf(plan);
  scalarCycles = instructionsPerStage(plan) / lanesPerCycle;
}

} // namespace warpsmith::schedules
