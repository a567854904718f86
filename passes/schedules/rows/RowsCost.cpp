// Times are SM cycles. The constants are in arch-tables/cost.

#include "passes/schedules/rows/RowsCost.h"

#include "dialects/tile/Layout.h"
#include "passes/schedules/CostModel.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

void Demand::addInstructions(const Access &access, double count, int width, const Box &warp) {
  instructions += count * costs.perAccess * (work.isFixed ? 1 : std::sqrt(costs.dynamicIndex));
  wavefronts +=
      count * std::min<double>(access.footprint(warp, extents, lineBytes).units, warpSize);
  if (!access.isStore())
    return;
  // L1 passes every store on, so a sector that several instructions fill reaches L2 each time.
  double sectors = std::min<double>(access.footprint(warp, extents, sectorBytes).units, warpSize);
  double filled = std::min(warpSize * width * access.elementBytes / sectorBytes, sectors);
  fetchedBytes += count * warps * sectorBytes * (filled + (sectors - filled) * costs.partialStore);
}

void Demand::addTiles(const Access &access, const Box &tile, double count, int rereads) {
  // Accesses of one tensor that move alike, such as the taps of a window, share their sectors.
  auto isSameTensor = [&](const Access *other) {
    return other->isStore() == access.isStore() && other->address.tensor == access.address.tensor;
  };
  auto movesAlike = [&](const Access *other) {
    return isSameTensor(other) && llvm::all_of(llvm::seq(work.last() + 1), [&](unsigned axis) {
             return other->distanceAlong(axis) == access.distanceAlong(axis);
           });
  };
  if (llvm::any_of(counted, movesAlike))
    return;
  bool isNewTensor = llvm::none_of(counted, isSameTensor);
  counted.push_back(&access);

  Footprint footprint = access.footprint(tile, extents, sectorBytes);
  double tensor = work.bytesOf(access, extents);
  double bytes = std::min(count * footprint.units * sectorBytes, tensor + sectorBytes);
  if (!access.isStore())
    fetchedBytes += bytes * (1 + rereads);
  if (!isNewTensor)
    return;
  // Sectors that several blocks share come from L2, all but once.
  double moved = std::min(bytes * blocks, tensor);
  double reached = 1;
  for (auto [axis, extent] : llvm::enumerate(extents))
    reached *= access.movesAlong(axis) ? extent : 1;
  leastBytes += std::min(reached * access.elementBytes, tensor);
  memoryBytes += moved * (1 + costs.runBytes / std::max<double>(footprint.runBytes, sectorBytes));
  if (!access.isStore() && rereads) {
    keptBytes += moved / blocks;
    rereadBytes += moved * rereads;
  }
}

double Demand::division() const { return costs.division * (work.isFixed ? 1 : costs.dynamicIndex); }

double Demand::blocksAtOnce() const {
  const Problem &problem = work.problem;
  int fit = problem.target.blocksPerSm({warps * warpSize, registers, sharedBytes});
  return problem.card.smCount * std::max(fit, 1);
}

Demand::Limits Demand::limitsOf(double count) const {
  const Card &card = work.problem.card;
  double perSm = std::ceil(count / card.smCount);
  // Between two phases, all blocks' data would have to stay in L2.
  double kept = keptBytes * (phases > 1 ? blocks : count) / (card.l2Bytes * costs.cacheShare);
  double bytes = memoryBytes + rereadBytes * kept * kept / (1 + kept * kept);
  return {bytes * count / blocks * costs.memory * card.clockHz / card.memoryBytesPerSecond,
          fetchedBytes * std::max(perSm * costs.fetchedByte, count * costs.sharedByte),
          perSm * warps * wavefronts * costs.wavefront,
          perSm * warps * (instructions + unbroken) * costs.issue / 4,
          phases * costs.newBlock + rounds * costs.loadLatency + barriers * costs.barrier +
              clusterBarriers * costs.clusterBarrier + instructions * costs.serial + unbroken,
          count * costs.dispatch};
}

double Demand::seconds() const {
  auto cyclesOf = [&](double count) {
    auto [memory, fetching, cache, issue, latency, dispatch] = limitsOf(count);
    return slowest({memory, fetching, cache, issue, latency, dispatch}, costs.sharpness);
  };
  double full = blocksAtOnce(), waves = std::ceil(blocks / full) - 1;
  double last = cyclesOf(blocks - waves * full), each = waves ? cyclesOf(full) : last;
  double cycles = (waves + costs.ramp) * each + last;
  return (costs.launch + (phases - 1) * costs.nextPhase + cycles) / work.problem.card.clockHz;
}

std::string Demand::describeGap() const {
  constexpr double far = 2;
  const Card &card = work.problem.card;
  double bound = leastBytes / card.memoryBytesPerSecond;
  // A short kernel is bound by its launch.
  if (seconds() < far * (bound + (costs.launch + costs.loadLatency) / card.clockHz))
    return "";
  double count = std::min(blocks, blocksAtOnce());
  Limits limits = limitsOf(count);
  auto timesTheData = [&](double bytes) {
    return fmt::format("{:.1f} times its data", bytes / leastBytes);
  };
  const std::string reasons[] = {"memory moves " + timesTheData(memoryBytes + rereadBytes),
                                 "the sectors that it touches hold " +
                                     timesTheData(fetchedBytes * blocks),
                                 "its warps' accesses are spread over many cache lines",
                                 "it is bound by its arithmetic",
                                 "its blocks are too few to hide the latency of their loads",
                                 "its blocks are too small to start fast enough"};
  return fmt::format("far from its bound: estimated at {:.1f} times the {:.2f} us that its data "
                     "needs, because {}",
                     seconds() / bound, bound * 1e6,
                     reasons[llvm::max_element(limits) - limits.begin()]);
}

} // namespace warpsmith::schedules
