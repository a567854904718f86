// The candidates for a recurrence with a product, and their costs.

#include "passes/schedules/parts/Roles.h"
#include "passes/schedules/recurrence/CellPlan.h"
#include "passes/schedules/recurrence/Steps.h"

using namespace mlir;

namespace warpsmith::schedules {
namespace {

/// What a plan asks of an SM.
class CellCost {
public:
  CellCost(const Problem &problem, const CellPlan &plan)
      : problem(problem), op(cast<graph::RecurrenceOp>(problem.op.getOperation())), plan(plan),
        instructions(Steps::countInstructions(op)) {
    constexpr int overhead = 36;
    int perPoint = op.getCarried() + Steps::findInputs(op).size() + 2;
    int forProduct = plan.sumsPerThread() *
                     (plan.streams() ? plan.samplesPerTeam + 2 * plan.vector() : plan.depth() + 1);
    if (plan.usesMma())
      forProduct = plan.unitsPerThread *
                       ((plan.depth() - plan.sharedDepth) / 4 + std::max(plan.samples() / 2, 8)) +
                   plan.samples() / 2;
    registers = overhead + forProduct + plan.pointsPerThread() * perPoint;
    while (blocksPerSm < 8 && fits(blocksPerSm + 1, /*spare=*/16))
      ++blocksPerSm;
  }

  bool fits(int blocks, int spare = 0) const {
    constexpr int64_t rounding = 3072;
    Roles roles{.warps = {plan.warps(), 1}, .blocksPerSm = blocks};
    return registers + spare <= roles.registersAvailable() &&
           plan.sharedBytes() + rounding <= roles.sharedAvailable(problem.target);
  }

  int spareRegisters() const {
    return Roles{.warps = {plan.warps(), 1}, .blocksPerSm = blocksPerSm}.registersAvailable() -
           registers;
  }

  double seconds(int64_t samples) const {
    const Card &card = problem.card;
    const RowsCosts &costs = card.costs->rows;
    double clusters = problem.typical(product(op.getStateShape().drop_back(2))) *
                      std::ceil(std::max<double>(samples, 1) / plan.samples());
    double share = plan.cluster > 2 ? card.costs->largeClusterShare : 1;
    double perSm =
        std::ceil(clusters / std::max(std::floor(card.smCount * share / plan.cluster), 1.0));
    double resident = std::min<double>(perSm, blocksPerSm), waves = std::ceil(perSm / resident);
    double weightCycles = plan.teams * plan.units() * plan.gates * plan.parts * plan.depth() *
                          Memory::operand(op, op.getWeightsNumber()).elementBytes() *
                          costs.fetchedByte * resident;
    double step = stepCycles(resident) + (plan.streams() ? weightCycles + costs.loadLatency : 0);
    double start = 2 * costs.loadLatency + (plan.streams() ? 0 : weightCycles);
    return (costs.launch + waves * (start + problem.typical(op.getSteps()) * step)) / card.clockHz;
  }

  int blocksPerSm = 1;

private:
  /// One block's phases follow each other, and those of other blocks fill their gaps.
  double stepCycles(double resident) const {
    const RowsCosts &costs = problem.card.costs->rows;
    constexpr double schedulers = 4, perSample = 8, dependentIssue = 4, sharedAccess = 2;
    double loads = plan.depth() / double(plan.vector()), sums = plan.sumsPerThread();
    double perWarp = plan.samplesPerTeam * (sums * plan.depth() + loads + sums + perSample);
    double reading = plan.samplesPerTeam * plan.warps() * (loads + sums / 2) * sharedAccess;
    if (plan.usesMma()) {
      // Each instruction takes 8 samples, and a word from each lane is 64 elements.
      constexpr double mmaIssue = 8;
      double tiles = plan.samples() / double(CellPlan::mmaSamples);
      double instructionsPerTile = tiles * plan.depth() / CellPlan::mmaSize;
      sums = plan.unitsPerThread * tiles;
      perWarp = instructionsPerTile * (plan.unitsPerThread * mmaIssue + 2);
      reading = plan.warps() * (2 * instructionsPerTile + 4 * sums) + plan.weightElements() / 64.0;
    }
    double multiplying =
        std::max({std::ceil(plan.warps() / schedulers) * perWarp * costs.issue, reading});
    double perPoint = instructions + plan.parts * (plan.gates + 1.0);
    double finishing = std::ceil(plan.points() / (tile::warpSize * schedulers)) * perPoint;
    // Each lane's vector from another block takes about a third of a cycle.
    double collecting = costs.barrier / 2 + plan.collectedElements() / (3.0 * plan.vector());
    // A thread's points overlap, and more so with the approximations that 16-bit weights allow.
    double perFurtherPoint = plan.usesMma() ? 0.2 : 0.5;
    double serial = perPoint * costs.serial * (1 + perFurtherPoint * (plan.pointsPerThread() - 1));
    double alone = std::max(multiplying, perWarp * std::max(dependentIssue / sums, 1.5)) +
                   std::max(finishing * costs.issue, serial) + 2 * costs.barrier +
                   (plan.cluster > 1 ? costs.clusterBarrier + collecting : 0);
    double issued =
        (plan.warps() * perWarp + std::ceil(plan.points() / 32.0) * perPoint) / schedulers;
    return std::hypot(alone, (resident - 1) * std::max(issued * costs.issue, reading)) +
           (resident - 1) * issued / 4;
  }

  const Problem &problem;
  mutable graph::RecurrenceOp op;
  CellPlan plan;
  double instructions;
  int registers;
};

/// Whether a plan is within a block's limits, and few enough of its threads idle.
bool isSensible(const CellPlan &plan) {
  constexpr int mostWarps = 16, mostSums = 8, mostPoints = 8;
  return plan.warps() <= mostWarps && (plan.usesMma() || plan.sumsPerThread() <= mostSums) &&
         plan.pointsPerThread() <= mostPoints && (plan.parts - 1) * plan.vector() < plan.width &&
         (plan.cluster == 1 || (plan.units() >= 16 && !plan.streams())) &&
         (plan.teams == 1 || (plan.cluster == 1 && !plan.streams()));
}

} // namespace

std::vector<Candidate> proposeCells(const Problem &problem) {
  auto op = cast<graph::RecurrenceOp>(problem.op.getOperation());
  int width = op.getDomain().back().constantTerm();
  int64_t mostSamples = problem.ranges.bounds(problem.bucketExtent()).hi;
  static constexpr const char *methods[] = {"kept", "streamed", "mma"};
  std::vector<Candidate> candidates;
  auto propose = [&](CellPlan plan) {
    int fewest = plan.usesMma() ? CellPlan::mmaSamples : 1;
    if (!isSensible(plan) || (plan.samples() > fewest && plan.samples() / 2 >= mostSamples))
      return;
    constexpr int fewSpare = 8;
    while (plan.usesMma() && plan.sharedDepth < plan.depth() &&
           CellCost(problem, plan).spareRegisters() < fewSpare)
      plan.sharedDepth += CellPlan::mmaSize;
    CellCost cost(problem, plan);
    if (!cost.fits(1))
      return;
    candidates.push_back(
        {.name = fmt::format("recurrence-{}-cluster{}-parts{}-units{}-samples{}x{}",
                             methods[int(plan.method)], plan.cluster, plan.parts,
                             plan.unitsPerThread, plan.teams, plan.samplesPerTeam),
         .cost = [cost](int64_t samples) { return cost.seconds(samples); },
         .build = [=](KernelBuilder &kernel) { buildCell(kernel, op, plan, cost.blocksPerSm); },
         .spareRegisters = cost.spareRegisters()});
  };
  int largestCluster = problem.target.has(Feature::Clusters) ? 8 : 1;
  bool isNarrow = Memory::operand(op, op.getWeightsNumber()).elementBytes() == 2;
  using enum CellPlan::Method;
  for (int cluster = 1; cluster <= largestCluster; cluster *= 2)
    for (int units : {1, 2, 4})
      for (int samples : {1, 2, 4, 8, 16, 32}) {
        if (isNarrow && samples >= CellPlan::mmaSamples)
          propose({width, op.getGates(), Mma, cluster, 1, units, 1, samples});
        for (int parts : {1, 2, 4, 8, 16, 32})
          for (int teams : {1, 2, 4, 8, 16, 32})
            for (CellPlan::Method method : {Kept, Streamed})
              propose({width, op.getGates(), method, cluster, parts, units, teams, samples});
      }
  return candidates;
}

} // namespace warpsmith::schedules
