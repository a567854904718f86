// The attention cost model: the clocks of one block of keys, times the blocks that the busiest SM
// sees, or else the time that memory takes.

#include "passes/schedules/attention/AttentionPlan.h"

using namespace warpsmith::tile;

namespace warpsmith::schedules {

/// `extent` for this many queries, in a small batch with a long cache.
static double estimate(const AttentionProblem &problem, const Dim &extent, int64_t queries) {
  constexpr int64_t typicalBatch = 4, typicalKeys = 2048;
  std::optional<int64_t> value = extent.evaluate([&](llvm::StringRef symbol) -> int64_t {
    if (symbol == KernelOp::smCountSymbol)
      return problem.card.smCount;
    int64_t guess = llvm::is_contained(problem.op.getQueries().symbols(), symbol) ? queries
                    : llvm::is_contained(problem.op.getKeys().symbols(), symbol)  ? typicalKeys
                                                                                  : typicalBatch;
    Interval range = problem.ranges.getSymbol(symbol);
    return std::clamp(guess, range.lo, range.hi);
  });
  return value.value_or(typicalKeys);
}

/// The SM's clocks for one block of keys, when `resident` tiles share it.
static double stepClocks(const AttentionPlan &plan, double resident) {
  const AttentionProblem &problem = plan.problem;
  double scores = plan.tile.row * plan.tile.column, sizes = plan.depth() + plan.valueSize();
  double bytes = problem.elementBytes();
  bool isWgmma = plan.style == AttentionStyle::Wgmma;

  double rate = std::min(problem.card.tensorFlopsPerClock, isWgmma ? INT32_MAX : 2600) * 2 / bytes;
  double multiply = 2 * scores * sizes * (problem.splitsFactors() ? 4 : 1) / rate;
  // An SM issues 128 lanes a clock, of which 16 can be exponentials.
  double region =
      (problem.scoreInstructions + 8 * problem.scoreLoads) * (problem.op.getSpans() ? 0.2 : 1.0);
  double softmax = (scores * (8 + region) + plan.tile.row * plan.valueSize()) / 128;
  double operands = (isWgmma ? plan.groups : plan.warps.row) * plan.tile.column * sizes +
                    (plan.holdsQueries ? 0 : plan.tile.row * plan.depth() * plan.warps.column) +
                    (plan.sharesWeights ? scores * (1 + plan.warps.column) : 0);
  double shared = (operands + plan.tile.column * sizes) * bytes / 128;
  double fetch = plan.tile.column * sizes * bytes / 40;
  double latency =
      250 + (plan.isSpecialized() ? 0 : 150 + fetch / 4) + 150 * (plan.warps.column > 1);

  // Whatever shares a scheduler fills the gaps of a warp that does one thing at a time.
  double sharers = resident * plan.consumerWarps() / 4 * (isWgmma ? 1.5 : 1);
  double busiest = std::max({multiply, softmax, shared, fetch});
  double serial = multiply + softmax + shared / 2 + latency;
  return (busiest + std::max(serial - busiest, 0.0) / std::pow(sharers, 1.3)) *
         (plan.isLazy ? 0.9 : 1);
}

double AttentionPlan::cost(int64_t queries) const {
  const Card &card = problem.card;
  auto valueOf = [&](const Dim &extent) { return estimate(problem, extent, queries); };
  double rowCount = std::max(valueOf(rows()), 1.0), keys = valueOf(problem.op.getKeys());
  double parts = valueOf(splits()),
         blocks = std::max(valueOf(tileCount()), 1.0) * parts * multicast();

  int64_t tiles = std::ceil(rowCount / itemRows());
  auto stepsOf = [&](int64_t index) {
    int64_t first = index * itemRows() / packedHeads();
    int64_t last = (std::min<int64_t>((index + 1) * itemRows(), rowCount) - 1) / packedHeads();
    double count = std::ceil(valueOf(problem.endKey(last, problem.op.getKeys())) / tile.column) -
                   std::floor(valueOf(problem.firstKey(first)) / tile.column);
    return std::max(std::ceil(count / parts), 1.0);
  };
  double longest = std::max(stepsOf(0), stepsOf(tiles - 1));
  double mean =
      (stepsOf(0) + stepsOf((tiles - 1) / 2) + stepsOf(tiles / 2) + stepsOf(tiles - 1)) / 4;

  double perSm = blocks / card.smCount, resident = std::min<double>(std::ceil(perSm), blocksPerSm);
  double step = stepClocks(*this, resident);
  double ends = (isSpecialized() ? 700 : 2200) / resident +
                tile.row * valueSize() * (2.0 + problem.epilogueInstructions) / 128;
  // Long and short tiles level each other out; equal ones come in whole waves.
  double compute = std::ceil(perSm) * (mean * step + ends);
  if (longest > mean)
    compute = std::max(std::min(compute, (perSm + 0.3) * (mean * step + ends)),
                       (longest * step + ends) * std::sqrt(resident));

  double sizes = problem.op.getDepth() + problem.op.getValueSize();
  double traffic = valueOf(heads()) * (rowCount + keys * packedHeads() / problem.sharingHeads) *
                   sizes * problem.elementBytes();
  double inFlight = std::min(blocks, valueOf(residentBlocks())) *
                    (isSpecialized() ? 2 * stages - 1 : stages - 1) * keyTile().getBytes();
  constexpr double memoryLatency = 1.5e-6, launch = 4000, merge = 5000;
  double memory =
      traffic / std::min(0.9 * card.memoryBytesPerSecond, inFlight / memoryLatency) * card.clockHz;
  return (std::max(compute, memory) + 0.1 * std::min(compute, memory) + launch +
          (splitsKeys ? merge : 0)) /
         card.clockHz;
}

} // namespace warpsmith::schedules
