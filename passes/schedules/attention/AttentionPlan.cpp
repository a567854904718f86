#include "passes/schedules/attention/AttentionPlan.h"

#include "dialects/graph/Sequences.h"
#include "passes/schedules/parts/Epilogue.h"

#include <fmt/format.h>

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

std::string AttentionPlan::name() const {
  std::string name = fmt::format("{}-{}x{}", schedule.str(), tile.row, tile.column);
  if (mma.isAsynchronous)
    name += mma.usesTensorMemory ? "-ts" : sharesProbabilities ? "-ss" : "-rs";
  else
    name += fmt::format("-{}x{}warps", warps.row, warps.column);
  if (!isPersistent)
    name += splitsKeys ? "-split" : "-whole";
  if (cluster > 1)
    name += fmt::format("-cluster{}", cluster);
  if (isPhased)
    name += "-phased";
  name += isLazy ? "-lazy" : "-exact";
  return name + fmt::format("-{}resident", blocksPerSm);
}

Dim AttentionPlan::tilesPerHead() const {
  Dim covering = ceilDiv(rows(), tile.row);
  if (!problem.op.getSequences())
    return covering;
  // SequenceTile.h says which tiles these are. Without queries there is no owner to look up.
  return graph::countSequences(problem.op) * min(rows(), 1) + covering;
}

Dim AttentionPlan::splits() const {
  if (!splitsKeys)
    return 1;
  if (cluster > 1)
    return cluster;
  Dim useful = min(ceilDiv(problem.op.getKeys(), tile.column), mostSplits());
  return max(min(floorDiv(residentBlocks(), max(tileCount(), 1)), useful), 1);
}

int AttentionPlan::padded(int columns, int unit) const {
  int panel = problem.k.source->narrowestPanelBytes / problem.elementBytes();
  return llvm::alignTo(columns, std::max(unit, panel));
}

SmemType AttentionPlan::sharedTile(int rows, int columns) const {
  // Consumers that copy divide rows that are a power of two long, and at least a cache line.
  if (!producerWarps)
    columns = std::max<int>(llvm::PowerOf2Ceil(columns), 128 / problem.elementBytes());
  return SmemType::get({rows, columns}, problem.q.memory.elementType);
}

SmemType AttentionPlan::probabilityTile() const {
  return SmemType::get({groupRows(), tile.column}, problem.q.memory.elementType);
}

SmemType AttentionPlan::largerTile() const {
  return sharedTile(tile.column, std::max(depth(), valueSize()));
}

SmemType AttentionPlan::partialOutputTile() const {
  return SmemType::get({tile.row, valueSize()}, Float32Type::get(problem.op.getContext()));
}

SmemType AttentionPlan::partialRowTile() const {
  return SmemType::get(scoreLayout().columnPerThread().shape(),
                       Float32Type::get(problem.op.getContext()));
}

int AttentionPlan::stagingBytes() const { return Epilogue::stagingBytes(problem, outputLayout()); }

int AttentionPlan::spareRegisters() const {
  int scores = scoreLayout().registerCount(), output = outputLayout().registerCount();
  int loads = problem.scoreLoads ? scores * (problem.scoreLoads + 1) / 2 : 0;
  if (mma.usesTensorMemory)
    return registersAvailable() - scores - loads - 72;
  int spare = registersAvailable() - scores - output - loads;
  if (overlapsSoftmax())
    return spare - (sharesProbabilities ? 0 : scores / 2) - 28;
  int queries = groupRows() / warps.row * depth() * problem.elementBytes() / 4 / warpSize;
  return spare - (problem.splitsFactors() ? output + 32 : 0) - (holdsQueries ? queries : 0) - 56;
}

bool AttentionPlan::fitsShared() const {
  int barriersAndTickets = mma.usesTensorMemory ? 512 : 256;
  int reductions = warps.column > 1 ? 3 * tile.row * warps.column * sizeof(int64_t) : 0;
  if (cluster > 1)
    reductions += 2 * partialRowTile().getBytes();
  int stage =
      hasOneRing() ? largerTile().getBytes() : keyTile().getBytes() + valueTile().getBytes();
  int perGroup = queryStages * queryTile().getBytes() +
                 (sharesProbabilities ? probabilityTile().getBytes() : 0) +
                 (staging == Staging::Own ? stagingBytes() : 0);
  return stages * stage + groups * perGroup + reductions + barriersAndTickets <=
         sharedAvailable(problem.target);
}

/// Borrowed memory is handed back when TMA has read it, so only TMA's stores may borrow.
void AttentionPlan::chooseStaging() {
  // The wider the staged rows, the stricter the alignment that their swizzle needs.
  int swizzle = std::gcd(std::min(valueSize() * problem.widestResultBytes, 128), 128);
  auto canBorrow = [&](SmemType tile) {
    return problem.storesWithTma && stagingBytes() <= tile.getBytes() &&
           swizzle <= tile.getSwizzle();
  };
  staging =
      sharesProbabilities && canBorrow(probabilityTile()) ? Staging::Probabilities : Staging::Own;
  if (!fitsShared())
    staging = canBorrow(queryTile()) && !mma.usesTensorMemory ? Staging::Queries : Staging::None;
}

bool AttentionPlan::fit() {
  addProducer(problem.sources.producerWarps + (mma.usesTensorMemory ? groups : 0), problem.target);
  if (tile.column % (16 * warps.column) || spareRegisters() < 0 || !fitsShared())
    return false;
  auto grow = [&](int &count, int most) {
    while (count <= most && fitsShared())
      ++count;
    --count;
  };
  if (isPersistent) {
    chooseStaging();
    grow(queryStages, 2);
  }
  grow(stages, mostStages);
  if (cluster > 1 && partialOutputTile().getBytes() > stages * largerTile().getBytes())
    return false;
  holdsQueries = !overlapsSoftmax() && problem.elementBytes() == 2;
  holdsQueries &= spareRegisters() >= 16;
  return true;
}

/// Warps that share a row could not start over alone. A bias may rise with the key, as ALiBi does,
/// and they would then start over in every block. With tcgen05 they never start over.
bool AttentionPlan::canBeLazy() const {
  return problem.elementBytes() == 2 && warps.column == 1 && !sharesProbabilities &&
         (mma.usesTensorMemory || !problem.mayHaveBias());
}

/// With few keys there are few blocks to fail in.
bool AttentionPlan::canTurnWary() const {
  constexpr int64_t fewKeys = 512;
  graph::AttentionOp op = problem.op;
  return isLazy && !problem.ranges.provablyLessOrEqual(op.getKeys(), fewKeys);
}

std::vector<Candidate> asCandidates(std::shared_ptr<const AttentionProblem> problem,
                                    ArrayRef<AttentionPlan> plans,
                                    void (*build)(KernelBuilder &, const AttentionPlan &)) {
  std::vector<Candidate> candidates;
  auto add = [&](const AttentionPlan &plan) {
    candidates.push_back({.name = plan.name(),
                          .cost = [problem, plan](int64_t queries) { return plan.cost(queries); },
                          .build = [problem, plan, build](KernelBuilder &k) { build(k, plan); },
                          .spareRegisters = plan.spareRegisters()});
  };
  for (AttentionPlan plan : plans) {
    if (!plan.fit())
      continue;
    add(plan);
    if ((plan.isLazy = plan.canBeLazy()))
      add(plan);
  }
  return candidates;
}

} // namespace warpsmith::schedules
