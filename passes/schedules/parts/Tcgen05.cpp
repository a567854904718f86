// tcgen05: one thread multiplies shared tiles in the background, and the sums stay in tensor
// memory.

#include "passes/schedules/parts/MmaEngine.h"

using namespace warpsmith::tile;

namespace warpsmith::schedules {

static std::string whyIllegal(const Target &target, const MmaNeeds &needs) {
  if (!target.has(Feature::Tcgen05))
    return whyLacks(target, Feature::Tcgen05);
  if (needs.multipliesIntegers)
    return "the tcgen05 schedule multiplies only floats";
  if (needs.hasPrologue)
    return "tcgen05 cannot take a factor from registers, where the prologue would leave it";
  if (needs.splitsFactors)
    return "tcgen05 would round f32 factors to tf32";
  if (needs.transposesOtherWidth)
    return "the tcgen05 schedule needs both tf32 factors contiguous along K";
  return "";
}

/// The epilogue holds only a slab or two of the sums at a time.
static int registers(Point tile, Point, const MmaNeeds &) {
  constexpr int overhead = 48, heldColumns = 128;
  return tile.row * std::min(tile.column, heldColumns) / (warpsPerWarpgroup * warpSize) + overhead;
}

/// No card has timed it, so it is taken to come as near its peak as wgmma does. With 64 rows, half
/// of the tensor cores idle.
static double cycles(const Problem &problem, const MmaWork &work) {
  double flops = work.needs.codeBits == 4 ? work.flops / 2 : work.flops;
  return flops * (128.0 / work.tile.row) / problem.card.tensorFlopsPerClock *
         problem.card.costs->matmul.wgmmaScale;
}

const MmaEngine tcgen05{
    .isAsynchronous = true,
    .usesTensorMemory = true,
    .attentionRates = &Costs::attentionWgmma,
    .whyIllegal = whyIllegal,
    .smallestTile = [](Point) { return Point{64, 16}; },
    .accumulatorLayout = [](Point shape, Point) { return tensorMemoryLayout(shape); },
    .registers = registers,
    .launchRegisters = [](Point) { return 0; },
    .rightReads = [](int, Point) { return 1; },
    .cycles = cycles,
};

} // namespace warpsmith::schedules
