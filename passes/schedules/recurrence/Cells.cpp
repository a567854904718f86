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
                     (plan.streams ? plan.samplesPerTeam + 2 * plan.vector : plan.depth() + 1);
    registers = overhead + forProduct + plan.pointsPerThread() * perPoint;
    while (blocksPerSm < 8 && fits(blocksPerSm + 1, /*spare=*/16))
      ++blocksPerSm;
  }

  bool fits(int blocks, int spare = 0) const {
    constexpr int64_t rounding = 2048;
    Roles roles{.warps = {plan.warps(), 1}, .blocksPerSm = blocks};
    return registers + spare <= roles.registersAvailable() &&
           (2 * plan.stateElements() + plan.partElements()) * 4 + rounding <=
               roles.sharedAvailable(problem.target);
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
    double perSm = std::ceil(clusters / std::max(std::floor(card.smCount * share / plan.cluster), 1.0));
    double resident = std::min<double>(perSm, blocksPerSm), waves = std::ceil(perSm / resident);
    double weightCycles = plan.multiplyingThreads() * plan.sumsPerThread() * plan.depth() *
                          Memory::operand(op, op.getWeightsNumber()).elementBytes() *
                          costs.fetchedByte * resident;
    double step = stepCycles(resident) + (plan.streams ? weightCycles + costs.loadLatency : 0);
    double start = 2 * costs.loadLatency + (plan.streams ? 0 : weightCycles);
    return (costs.launch + waves * (start + problem.typical(op.getSteps()) * step)) / card.clockHz;
  }

  int blocksPerSm = 1;

private:
  /// One block's phases follow each other, and those of other blocks fill their gaps.
  double stepCycles(double resident) const {
    const RowsCosts &costs = problem.card.costs->rows;
    constexpr double schedulers = 4, perSample = 8, dependentIssue = 4, sharedAccess = 2;
    double loads = plan.depth() / double(plan.vector), sums = plan.sumsPerThread();
    double perWarp = plan.samplesPerTeam * (sums * plan.depth() + loads + sums + perSample);
    double reading = plan.samplesPerTeam * plan.warps() * (loads + sums / 2) * sharedAccess *
                     (plan.cluster > 1 ? 2 : 1);
    double multiplying =
        std::max({std::ceil(plan.warps() / schedulers) * perWarp * costs.issue, reading});
    double perPoint = instructions + plan.parts * (plan.gates + 1.0);
    double finishing = std::ceil(plan.points() / (tile::warpSize * schedulers)) * perPoint;
    double alone = std::max(multiplying, perWarp * dependentIssue / sums) +
                   std::max(finishing * costs.issue, perPoint * costs.serial) + costs.barrier +
                   (plan.cluster > 1 ? costs.clusterBarrier : 0);
    double issued = (plan.warps() * perWarp + std::ceil(plan.points() / 32.0) * perPoint) / schedulers;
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
  constexpr int mostWarps = 16, mostSums = 8, mostPoints = 4;
  return plan.warps() <= mostWarps && plan.sumsPerThread() <= mostSums &&
         plan.pointsPerThread() <= mostPoints && (plan.parts - 1) * plan.vector < plan.width &&
         (plan.cluster == 1 || (plan.units() >= 16 && !plan.streams)) &&
         (plan.teams == 1 || (plan.cluster == 1 && !plan.streams));
}

} // namespace

std::vector<Candidate> proposeCells(const Problem &problem) {
  auto op = cast<graph::RecurrenceOp>(problem.op.getOperation());
  int width = op.getDomain().back().constantTerm();
  int64_t mostSamples = problem.ranges.bounds(problem.bucketExtent()).hi;
  std::vector<Candidate> candidates;
  auto propose = [&](const CellPlan &plan) {
    if (!isSensible(plan) || (plan.samples() > 1 && plan.samples() / 2 >= mostSamples))
      return;
    CellCost cost(problem, plan);
    if (!cost.fits(1))
      return;
    candidates.push_back(
        {.name = fmt::format("recurrence-{}-cluster{}-parts{}-units{}-samples{}x{}",
                             plan.streams ? "streamed" : "kept", plan.cluster, plan.parts,
                             plan.unitsPerThread, plan.teams, plan.samplesPerTeam),
         .cost = [cost](int64_t samples) { return cost.seconds(samples); },
         .build = [=](KernelBuilder &kernel) { buildCell(kernel, op, plan, cost.blocksPerSm); },
         .spareRegisters = cost.spareRegisters()});
  };
  int largestCluster = problem.target.has(Feature::Clusters) ? 8 : 1;
  for (bool streams : {false, true})
    for (int cluster = 1; cluster <= largestCluster; cluster *= 2)
      for (int parts : {1, 2, 4, 8, 16, 32})
        for (int units : {1, 2, 4})
          for (int teams : {1, 2, 4, 8, 16, 32})
            for (int samples : {1, 2, 4, 8, 16})
              propose({width, op.getGates(), cluster, parts, units, teams, samples, streams});
  return candidates;
}

} // namespace warpsmith::schedules
