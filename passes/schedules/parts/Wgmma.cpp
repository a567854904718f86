// wgmma: a warpgroup multiplies shared tiles in the background. The left may be a fragment instead.

#include "passes/schedules/parts/MmaEngine.h"

#include <fmt/format.h>

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

static std::string whyIllegal(const Target &target, const MmaNeeds &needs) {
  if (!target.has(Feature::Wgmma))
    return whyLacks(target, Feature::Wgmma);
  if (needs.widensBoth)
    return "wgmma can take only one of the two widened factors from registers";
  if (needs.splitsFactors)
    return "wgmma would round f32 factors to tf32";
  if (needs.transposesOtherWidth)
    return fmt::format("wgmma needs both {} factors contiguous along K",
                       needs.multipliesIntegers ? "integer" : "tf32");
  return "";
}

/// What a thread holds beside sums and operands.
static constexpr int overhead = 32;

static int registers(Point tile, Point, const MmaNeeds &needs) {
  int sums = tile.row * tile.column / (warpsPerWarpgroup * warpSize);
  return sums + (needs.hasPrologue ? tile.row / 2 : 0) + overhead;
}

static double cycles(const Problem &problem, const MmaWork &work) {
  double rate = problem.card.tensorFlopsPerClock, scale = problem.card.costs->matmul.wgmmaScale;
  // With very few columns an instruction takes no less time.
  if (work.isQuantized)
    return work.flops / std::min(work.tile.column / 32.0, 1.0) / rate * scale;
  // A group that applies a prologue leaves the tensor cores to the others meanwhile.
  return work.flops / rate * (scale + (work.needs.hasPrologue ? 1 / work.warpgroups : 0));
}

static Value issue(KernelBuilder &kernel, const Layout &layout, MmaOperands operands, Value sums) {
  Type pending = kernel.getType<PendingType>(FragType::get(operands.sumType(), layout));
  return MmaOp::create(kernel, pending, operands.left, operands.right, sums,
                       operands.isLeftUnsigned, operands.isRightUnsigned);
}

static Value await(KernelBuilder &kernel, Value issued, int leaving) {
  auto op = AwaitOp::create(kernel, issued ? Values{issued} : Values(), leaving);
  return issued ? op.getResult(0) : Value();
}

const MmaEngine wgmma{
    .isAsynchronous = true,
    .attentionRates = &Costs::attentionWgmma,
    .whyIllegal = whyIllegal,
    .smallestTile = [](Point) { return Point{64, 8}; },
    .accumulatorLayout = [](Point shape, Point) { return warpgroupAccumulatorLayout(shape); },
    .registers = registers,
    // ptxas wants the sums of one instruction to fit.
    .launchRegisters = [](Point tile) { return tile.column / 2 + overhead; },
    .rightReads = [](int rows, Point) { return rows / 64; },
    .cycles = cycles,
    .issue = issue,
    .await = await,
};

} // namespace warpsmith::schedules
