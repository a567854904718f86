// The attention cost model: the cycles of one block of keys, times the blocks that the busiest SM
// sees, or else the time that memory takes.
//
// The constants are in arch-tables/cost, with their units and meanings.

#include "passes/schedules/CostModel.h"
#include "passes/schedules/attention/AttentionPlan.h"

using namespace warpsmith::tile;

namespace warpsmith::schedules {
namespace {

/// From an H100: how much longer large clusters take to stream a cache once they share SMs.
constexpr double crowdedClusters = 1.03;

class Estimate {
public:
  Estimate(const AttentionPlan &plan, const Scenario &sizes);

  double cycles() const;

private:
  void countSteps();
  void costStep();
  double step(double resident) const;
  double round(double resident, double steps) const;
  double computing() const;
  double streaming() const;
  double merging() const;

  const AttentionPlan &plan;
  const AttentionProblem &problem;
  const Scenario &sizes;
  const AttentionCosts &costs;
  const AttentionRates &rates;
  int64_t parts = 1, blocks;
  /// How many blocks of keys a tile takes.
  double meanSteps, mostSteps, maskedSteps;
  /// The cycles for which one step keeps each part of an SM busy.
  double multiplying, softmax, shared, fetching;
};

} // namespace

Estimate::Estimate(const AttentionPlan &plan, const Scenario &sizes)
    : plan(plan), problem(plan.problem), sizes(sizes), costs(problem.card.costs->attention),
      rates(problem.card.costs->*plan.mma.attentionRates) {
  int64_t tiles = std::max<int64_t>(sizes.heads / plan.packedHeads, 1) *
                  llvm::divideCeil(sizes.queries * plan.packedHeads, plan.tile.row);
  if (plan.splitsKeys)
    parts =
        plan.cluster > 1
            ? plan.cluster
            : std::clamp<int64_t>(problem.card.smCount * plan.blocksPerSm / tiles, 1,
                                  std::min<int64_t>(llvm::divideCeil(sizes.keys, plan.tile.column),
                                                    plan.mostSplits()));
  blocks = tiles * parts;
  countSteps();
  costStep();
}

/// Each diagonal that bounds the keys cuts through blocks, which are then computed whole.
void Estimate::countSteps() {
  int size = plan.tile.column;
  int64_t queries = std::clamp<int64_t>(plan.tile.row / plan.packedHeads, 1, sizes.queries);
  double overhang = problem.diagonals * (queries + size - std::gcd<int64_t>(queries, size)) / 2.0;
  double all = llvm::divideCeil(sizes.keys, size);
  double mean = std::min(all, (sizes.meanLiveKeys + overhang) / size);
  double most = std::clamp(std::ceil((sizes.mostLiveKeys + overhang) / size), mean, all);
  maskedSteps = 2 * overhang / size;
  mostSteps = std::max(std::ceil(most / parts), 1.0);
  meanSteps = problem.diagonals ? std::max(mean / parts, 1.0) : mostSteps;
}

void Estimate::costStep() {
  double scores = plan.tile.row * plan.tile.column, widths = plan.depth() + plan.valueSize();
  double bytes = problem.elementBytes(), fetched = plan.tile.column * widths * bytes;

  // tcgen05 borrows wgmma's rates, but for its peak.
  double mostFlops = plan.mma.usesTensorMemory ? INFINITY : rates.flops;
  double flops = std::min<double>(problem.card.tensorFlopsPerClock, mostFlops) * 2 / bytes;
  multiplying = 2 * scores * widths * (problem.splitsFactors() ? 4 : 1) / flops;
  // Spans keep most blocks out of the score region.
  double region = (problem.scoreInstructions + costs.scoreLoad * problem.scoreLoads) *
                  (problem.op.getSpans() ? costs.regionWithSpans : 1.0);
  double lanes =
      scores * (rates.score + region) + (plan.producerWarps ? 0 : fetched * costs.copyLanes);
  if (!plan.isLazy)
    lanes += scores * rates.exactScore + plan.tile.row * plan.valueSize() * rates.rescale;
  softmax = lanes / 128 + rates.bookkeeping * plan.consumerWarps() / 4;
  double operands = plan.mma.rightReads(plan.tile.row, plan.warps) * plan.tile.column * widths +
                    (plan.holdsQueries ? 0 : plan.tile.row * plan.depth() * plan.warps.column) +
                    (plan.sharesProbabilities ? scores * (1 + plan.warps.column) : 0);
  shared = (operands * bytes + fetched) / 128 * rates.sharedLine;
  // The card table has no rate for L2, which is taken to be in proportion to DRAM's.
  const Card &card = problem.card;
  fetching = fetched * card.smCount * card.clockHz / (costs.l2OverDram * card.memoryBytesPerSecond);
  if (int row = plan.depth() * bytes; plan.producerWarps && row % 128)
    fetching = std::max(fetching, fetched / std::gcd(row, 128) * costs.narrowPanel);
  // TMA takes its time over each row that ends inside a panel. Only causal tiles have been timed.
  if (plan.producerWarps && problem.diagonals && plan.depth() != int64_t(problem.op.getDepth()))
    fetching = std::max(fetching, 2 * plan.tile.column * costs.partialRow);
}

/// The cycles in which each of an SM's `resident` tiles attends to one block of keys.
double Estimate::step(double resident) const {
  // Where warps move as one, only another block can fill the gaps at the branches of a lazy step.
  bool stalls = plan.isLazy && !plan.producerWarps && plan.blocksPerSm == 1;
  double serial = rates.serialInStep * (stalls ? costs.stallFactor : 1) *
                      (multiplying + softmax + shared) / plan.independentWarpgroups() +
                  rates.stepLatency + (plan.sharesProbabilities ? costs.probabilitiesLatency : 0);
  double busy = slowest({multiplying, softmax, shared, fetching}, costs.stepSharpness);
  // Where tensor cores are slow enough to hide all else, less traffic still helps, and
  // so do warps that never stop multiplying to copy.
  if (!plan.overlapsSoftmax() && problem.card.tensorFlopsPerClock < rates.flops / 2)
    busy += costs.exposedFetching * fetching +
            (plan.producerWarps ? 0 : costs.copyInterruptions * multiplying);
  if (!plan.producerWarps && !llvm::isPowerOf2_32(plan.depth()))
    serial *= costs.paddedRows;
  return slowest({resident * busy, serial}, costs.stepSharpness);
}

/// The cycles that `resident` tiles take side by side.
double Estimate::round(double resident, double steps) const {
  bool isUnstaged = plan.isPersistent && plan.mma.isAsynchronous && !plan.mma.usesTensorMemory &&
                    plan.staging == Staging::None;
  double output = rates.output + problem.epilogueInstructions + isUnstaged * costs.unstaged;
  double lanes = plan.tile.row *
                 (plan.valueSize() * output + maskedSteps * plan.tile.column * costs.maskLanes);
  double apart = std::max(plan.independentWarpgroups(), 1.0);
  double ends = rates.tileLatency + rates.serialAtEnds * (multiplying + softmax) / apart;
  if (plan.isPersistent && plan.queryStages == 1 &&
      blocks > problem.card.smCount * plan.blocksPerSm)
    ends += costs.queryLatency / plan.blocksPerSm;
  return steps * step(resident) + resident * lanes / 128 + ends;
}

double Estimate::computing() const {
  // Large clusters leave over the SMs that do not make up a whole one.
  double perSm = blocks / (problem.card.smCount *
                           (plan.cluster > 2 ? problem.card.costs->largeClusterShare : 1));
  double busiest = std::ceil(perSm), resident = std::min<double>(busiest, plan.blocksPerSm);
  // Long and short tiles level each other out; equal ones come in whole waves.
  if (meanSteps < mostSteps) {
    double rounds = perSm / resident + (busiest > resident ? costs.tail : 0);
    return slowest({rounds * round(resident, meanSteps),
                    round(1 + costs.crowding * (resident - 1), mostSteps)},
                   8);
  }
  double rest = std::fmod(busiest, resident);
  return std::floor(busiest / resident) * round(resident, meanSteps) +
         (rest > 0 ? round(rest, meanSteps) : 0);
}

double Estimate::streaming() const {
  const Card &card = problem.card;
  double rows = sizes.heads * (sizes.queries + double(sizes.keys) / problem.sharingHeads);
  double traffic =
      rows * (problem.op.getDepth() + problem.op.getValueSize()) * problem.elementBytes();
  if (plan.cluster > 2 && blocks > card.smCount)
    traffic *= crowdedClusters;
  double stages = (plan.hasOneRing() ? 1 : 2) * plan.stages - 1;
  double inFlight = std::min<int64_t>(blocks, card.smCount * plan.blocksPerSm) * stages *
                    plan.tile.column * plan.depth() * problem.elementBytes();
  return traffic * slowest({card.clockHz / (costs.dramShare * card.memoryBytesPerSecond),
                            costs.dramLatency / inFlight},
                           4);
}

double Estimate::merging() const {
  if (!plan.splitsKeys)
    return 0;
  if (!plan.isPhased)
    return plan.cluster > 1 ? costs.mergeInCluster : costs.mergeByTicket;
  if (parts == 1)
    return costs.mergePhase;
  // The parts' stores take turns on an SM, and the second phase's blocks for a place there.
  double sms = problem.card.smCount;
  double pieces = 1.0 * sizes.heads * sizes.queries * plan.valueSize() / plan.mergedColumns();
  return costs.mergePhase +
         costs.mergeWave * (std::ceil(blocks / sms) + std::ceil(pieces / (sms * plan.blocksPerSm)));
}

double Estimate::cycles() const {
  return rates.launch + slowest({computing(), streaming()}, costs.sharpness) + merging();
}

double AttentionPlan::cost(int64_t queries) const {
  auto cycles = [&](const Scenario &sizes) { return Estimate(*this, sizes).cycles(); };
  llvm::ArrayRef<Scenario> scenarios = problem.scenariosFor(queries);
  // The scenarios' batches divide a card evenly. Other batches leave some SMs idle.
  bool isUneven = isPhased && scenarios.front().heads != scenarios.back().heads;
  return meanOver(scenarios, cycles) *
         (isUneven ? problem.card.costs->attention.unevenBatches : 1) / problem.card.clockHz;
}

} // namespace warpsmith::schedules
