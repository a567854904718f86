// The attention cost model: the cycles of one block of keys, times the blocks that the busiest SM
// sees, or else the time that memory takes.
//
// The constants were fitted together to timings on an H100, so none is a measurement on its own.
// Other cards differ by their SMs, tensor rate and bandwidth.

#include "passes/schedules/CostModel.h"
#include "passes/schedules/attention/AttentionPlan.h"

using namespace warpsmith::tile;

namespace warpsmith::schedules {
namespace {

/// What differs between the two MMA instructions.
struct Rates {
  /// The most FLOPs that an SM reaches in a cycle.
  double flops;
  /// Lane-cycles: for a score, more for it in an exact step, and for an element of the output in an
  /// exact step and at the end.
  double score, exactScore, rescale, output;
  /// Cycles: for a line of shared memory, and for four warps' bookkeeping in a step.
  double sharedLine, bookkeeping;
  /// The share of a group's work that overlaps nothing: in a step, and at the ends of a tile.
  double serialInStep, serialAtEnds;
  /// Cycles of waiting: in a step, at the ends of a tile, and at the start of the kernel.
  double stepLatency, tileLatency, launch;
};

constexpr Rates warpgroupRates{.flops = 4096,
                               .score = 9.01,
                               .exactScore = 1.19,
                               .rescale = 2.13,
                               .output = 4.03,
                               .sharedLine = 0.409,
                               .bookkeeping = 36.7,
                               .serialInStep = 0.367,
                               .serialAtEnds = 0.933,
                               .stepLatency = 721,
                               .tileLatency = 217,
                               .launch = 4330};
constexpr Rates warpRates{.flops = 2053,
                          .score = 9.09,
                          .exactScore = 2.92,
                          .rescale = 0.616,
                          .output = 28.4,
                          .sharedLine = 0.804,
                          .bookkeeping = 15.5,
                          .serialInStep = 0.112,
                          .serialAtEnds = 0.403,
                          .stepLatency = 637,
                          .tileLatency = 572,
                          .launch = 3870};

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
  const Rates &rates;
  int64_t parts = 1, blocks;
  /// How many blocks of keys a tile takes.
  double meanSteps, mostSteps, maskedSteps;
  /// The cycles for which one step keeps each part of an SM busy.
  double multiplying, softmax, shared, fetching;
};

} // namespace

Estimate::Estimate(const AttentionPlan &plan, const Scenario &sizes)
    : plan(plan), problem(plan.problem), sizes(sizes),
      rates(plan.style == AttentionStyle::Wgmma ? warpgroupRates : warpRates) {
  int64_t tiles = std::max<int64_t>(sizes.heads / plan.packedHeads(), 1) *
                  llvm::divideCeil(sizes.queries * plan.packedHeads(), plan.tile.row);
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
  int64_t queries = std::clamp<int64_t>(plan.tile.row / plan.packedHeads(), 1, sizes.queries);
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
  bool isWgmma = plan.style == AttentionStyle::Wgmma;

  double flops = std::min<double>(problem.card.tensorFlopsPerClock, rates.flops) * 2 / bytes;
  multiplying = 2 * scores * widths * (problem.splitsFactors() ? 4 : 1) / flops;
  // Spans keep most blocks out of the score region.
  double region =
      (problem.scoreInstructions + 8 * problem.scoreLoads) * (problem.op.getSpans() ? 0.2 : 1.0);
  constexpr double copyLanesPerByte = 1.39, l2OverDram = 5.9;
  double lanes =
      scores * (rates.score + region) + (plan.isSpecialized() ? 0 : fetched * copyLanesPerByte);
  if (!plan.isLazy)
    lanes += scores * rates.exactScore + plan.tile.row * plan.valueSize() * rates.rescale;
  softmax = lanes / 128 + rates.bookkeeping * plan.consumerWarps() / 4;
  double operands = (isWgmma ? plan.groups : plan.warps.row) * plan.tile.column * widths +
                    (plan.holdsQueries ? 0 : plan.tile.row * plan.depth() * plan.warps.column) +
                    (plan.sharesWeights ? scores * (1 + plan.warps.column) : 0);
  shared = (operands * bytes + fetched) / 128 * rates.sharedLine;
  // The card table has no rate for L2, which is taken to be in proportion to DRAM's.
  const Card &card = problem.card;
  fetching = fetched * card.smCount * card.clockHz / (l2OverDram * card.memoryBytesPerSecond);
}

/// For one block of keys in each of the `resident` blocks that share an SM.
double Estimate::step(double resident) const {
  // Warps that meet at barriers move as one, and fewer than four leave schedulers idle.
  double apart = std::min(plan.consumerWarps() / 4.0, plan.isSpecialized() ? INFINITY : 1.0);
  // Then nothing fills the gaps at the branches of a lazy step, unless another block does.
  bool stalls = plan.isLazy && !plan.isSpecialized() && plan.blocksPerSm == 1;
  constexpr double stallFactor = 3, weightsLatency = 143, sharpness = 2.71;
  double serial =
      rates.serialInStep * (stalls ? stallFactor : 1) * (multiplying + softmax + shared) / apart +
      rates.stepLatency + (plan.sharesWeights ? weightsLatency : 0);
  double busy = slowest({multiplying, softmax, shared, fetching}, sharpness);
  // Assumed, not fitted: where tensor cores are slow enough to hide all else, less traffic still
  // helps, and so do warps that never stop multiplying to copy.
  if (plan.style != AttentionStyle::Wgmma && problem.card.tensorFlopsPerClock < rates.flops / 2)
    busy += 0.1 * fetching + (plan.isSpecialized() ? 0 : 0.04 * multiplying);
  return slowest({resident * busy, serial}, sharpness);
}

/// For `resident` tiles side by side.
double Estimate::round(double resident, double steps) const {
  constexpr double maskLanes = 10.9, queryLatency = 580;
  double lanes = plan.tile.row * (plan.valueSize() * (rates.output + problem.epilogueInstructions) +
                                  maskedSteps * plan.tile.column * maskLanes);
  double apart = plan.isSpecialized() ? plan.consumerWarps() / 4 : 1;
  double ends = rates.tileLatency + rates.serialAtEnds * (multiplying + softmax) / apart;
  if (plan.isSpecialized() && plan.queryStages == 1 &&
      blocks > problem.card.smCount * plan.blocksPerSm)
    ends += queryLatency / plan.blocksPerSm;
  return steps * step(resident) + resident * lanes / 128 + ends;
}

double Estimate::computing() const {
  // Large clusters leave over the SMs that do not make up a whole one.
  double perSm = blocks / (problem.card.smCount * (plan.cluster > 2 ? shareForLargeClusters : 1));
  double busiest = std::ceil(perSm), resident = std::min<double>(busiest, plan.blocksPerSm);
  // Long and short tiles level each other out; equal ones come in whole waves.
  if (meanSteps < mostSteps) {
    constexpr double tail = 0.069, crowding = 0.6;
    double rounds = perSm / resident + (busiest > resident ? tail : 0);
    return slowest(
        {rounds * round(resident, meanSteps), round(1 + crowding * (resident - 1), mostSteps)}, 8);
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
  double stages = plan.isSpecialized() ? 2 * plan.stages - 1 : plan.stages - 1;
  double inFlight = std::min<int64_t>(blocks, card.smCount * plan.blocksPerSm) * stages *
                    plan.tile.column * plan.depth() * problem.elementBytes();
  constexpr double latency = 839;
  return traffic *
         slowest({card.clockHz / (0.925 * card.memoryBytesPerSecond), latency / inFlight}, 4);
}

double Estimate::merging() const {
  // A ticket also needs its counter cleared.
  constexpr double inCluster = 1500, byTicket = 12500, phased = 1000, perWave = 1300;
  if (!plan.splitsKeys)
    return 0;
  if (!plan.isPhased)
    return plan.cluster > 1 ? inCluster : byTicket;
  if (parts == 1)
    return phased;
  // The parts' stores take turns on an SM, and the second phase's blocks for a place there.
  double sms = problem.card.smCount;
  double pieces = 1.0 * sizes.heads * sizes.queries * plan.valueSize() / plan.mergedColumns();
  return phased +
         perWave * (std::ceil(blocks / sms) + std::ceil(pieces / (sms * plan.blocksPerSm)));
}

double Estimate::cycles() const {
  return rates.launch + slowest({computing(), streaming()}, 3.11) + merging();
}

double AttentionPlan::cost(int64_t queries) const {
  auto cycles = [&](const Scenario &sizes) { return Estimate(*this, sizes).cycles(); };
  llvm::ArrayRef<Scenario> scenarios = problem.scenariosFor(queries);
  // The scenarios' batches divide a card evenly. With others, a whole number of parts leaves SMs
  // idle.
  constexpr double unevenBatches = 1.1;
  bool isUneven = isPhased && scenarios.front().heads != scenarios.back().heads;
  return meanOver(scenarios, cycles) * (isUneven ? unevenBatches : 1) / problem.card.clockHz;
}

} // namespace warpsmith::schedules
