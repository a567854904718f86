#include "passes/schedules/attention/AttentionPlan.h"

#include "passes/schedules/Occupancy.h"
#include "passes/schedules/matmul/Epilogue.h"

#include <fmt/format.h>

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

std::string AttentionConfig::name() const {
  static constexpr const char *styles[] = {"flashwgmma", "flashtma", "flash"};
  std::string name = fmt::format("{}-{}x{}", styles[int(style)], tile.row, tile.column);
  if (style == AttentionStyle::Wgmma)
    name += sharesWeights ? "-ss" : "-rs";
  else
    name += fmt::format("-{}x{}warps", warps.row, warps.column);
  if (!isSpecialized())
    name += splitsKeys ? "-split" : "-whole";
  if (cluster > 1)
    name += fmt::format("-cluster{}", cluster);
  if (isPhased)
    name += "-phased";
  name += isLazy ? "-lazy" : "-exact";
  return name + fmt::format("-{}resident", blocksPerSm);
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

int AttentionPlan::mostSplits() const { return isPhased ? 64 : 32; }

Dim AttentionPlan::splits() const {
  if (!splitsKeys)
    return 1;
  if (cluster > 1)
    return cluster;
  Dim useful = min(ceilDiv(problem.op.getKeys(), tile.column), mostSplits());
  return max(min(floorDiv(residentBlocks(), max(tileCount(), 1)), useful), 1);
}

/// TMA's panels are at least 64 bytes wide, below which their swizzle no longer spreads the banks.
static constexpr int narrowestPanel = 32;

int AttentionPlan::depth() const {
  return llvm::alignTo(problem.op.getDepth(), isSpecialized() ? narrowestPanel : 16);
}

int AttentionPlan::valueSize() const {
  return llvm::alignTo(problem.op.getValueSize(),
                       isSpecialized() ? narrowestPanel : 16 * warps.column);
}

Layout AttentionPlan::accumulatorLayout(int columns) const {
  Point shape{groupRows(), columns};
  return style == AttentionStyle::Wgmma ? warpgroupAccumulatorLayout(shape)
                                        : warpAccumulatorLayout(shape, warps);
}

SmemType AttentionPlan::sharedTile(int rows, int columns) const {
  // Threads share out rows that are a power of two long, and at least a cache line.
  if (!isSpecialized())
    columns = std::max<int>(llvm::PowerOf2Ceil(columns), 128 / problem.elementBytes());
  return SmemType::get({rows, columns}, problem.q.memory.elementType);
}

SmemType AttentionPlan::weightTile() const {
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

//===----------------------------------------------------------------------===//
// Resources
//===----------------------------------------------------------------------===//

std::optional<int> AttentionPlan::producerRegisters() const {
  if (!isSpecialized() || consumerWarps() == warpsPerWarpgroup ||
      !problem.target.has(Feature::SetMaxNReg))
    return std::nullopt;
  return registersOfProducer(consumerWarps());
}

int AttentionPlan::blockWarps() const {
  return consumerWarps() + (producerRegisters() ? warpsPerWarpgroup : isSpecialized());
}

int AttentionPlan::registersAvailable() const {
  return registerBudget(blockWarps(), blocksPerSm, producerRegisters());
}

int AttentionPlan::registersNeeded() const {
  int scores = scoreLayout().registerCount(), output = outputLayout().registerCount();
  int loads = problem.scoreLoads ? scores * (problem.scoreLoads + 1) / 2 : 0;
  if (style == AttentionStyle::Wgmma)
    return scores + (sharesWeights ? 0 : scores / 2) + output + loads + 28;
  int queries = groupRows() / warps.row * depth() * problem.elementBytes() / 4 / warpSize;
  return scores + (problem.splitsFactors() ? 2 * output + 32 : output) + loads +
         (holdsQueries ? queries : 0) + 56;
}

int AttentionPlan::sharedBytes() const {
  constexpr int barriersAndTickets = 256;
  int reductions = warps.column > 1 ? 3 * tile.row * warps.column * sizeof(int64_t) : 0;
  if (cluster > 1)
    reductions += 2 * partialRowTile().getBytes();
  int stage =
      isSpecialized() ? keyTile().getBytes() + valueTile().getBytes() : largerTile().getBytes();
  int perGroup = queryStages * queryTile().getBytes() +
                 (sharesWeights ? weightTile().getBytes() : 0) +
                 (staging == Staging::Own ? stagingBytes() : 0);
  return stages * stage + groups * perGroup + reductions + barriersAndTickets;
}

bool AttentionPlan::fitsShared() const {
  return sharedBytes() <= sharedBudget(problem.target, blocksPerSm);
}

/// Borrowed memory is handed back when TMA has read it, so only TMA's stores may borrow.
void AttentionPlan::chooseStaging() {
  // The wider the staged rows, the stricter the alignment that their swizzle needs.
  int swizzle = std::gcd(std::min(valueSize() * problem.widestResultBytes, 128), 128);
  auto canBorrow = [&](SmemType tile) {
    return problem.storesWithTma && stagingBytes() <= tile.getBytes() &&
           swizzle <= tile.getSwizzle();
  };
  staging = sharesWeights && canBorrow(weightTile()) ? Staging::Weights : Staging::Own;
  if (!fitsShared())
    staging = canBorrow(queryTile()) ? Staging::Queries : Staging::None;
}

bool AttentionPlan::fit() {
  if (tile.column % (16 * warps.column) || registersNeeded() > registersAvailable() ||
      !fitsShared())
    return false;
  auto grow = [&](int &count, int most) {
    while (count <= most && fitsShared())
      ++count;
    --count;
  };
  if (isSpecialized()) {
    chooseStaging();
    grow(queryStages, 2);
    grow(stages, 3);
  } else {
    // A tile with few rows waits for memory, and so keeps more of it in flight.
    grow(stages, warps.column > 1 ? 6 : 4);
  }
  if (cluster > 1 && partialOutputTile().getBytes() > stages * largerTile().getBytes())
    return false;
  holdsQueries = style != AttentionStyle::Wgmma && problem.elementBytes() == 2;
  holdsQueries &= registersNeeded() + 16 <= registersAvailable();
  return true;
}

/// Warps that share a row could not start over alone. A bias may rise with the key, as ALiBi does,
/// and they would then start over in every block.
bool AttentionPlan::canBeLazy() const {
  return problem.elementBytes() == 2 && warps.column == 1 && !sharesWeights &&
         !problem.mayHaveBias();
}

std::vector<Candidate> asCandidates(std::shared_ptr<const AttentionProblem> problem,
                                    ArrayRef<AttentionConfig> configs,
                                    void (*build)(KernelBuilder &, const AttentionPlan &)) {
  std::vector<Candidate> candidates;
  auto add = [&](const AttentionPlan &plan) {
    candidates.push_back({.name = plan.name(),
                          .cost = [problem, plan](int64_t queries) { return plan.cost(queries); },
                          .build = [problem, plan, build](KernelBuilder &k) { build(k, plan); },
                          .spareRegisters = plan.registersAvailable() - plan.registersNeeded()});
  };
  for (const AttentionConfig &config : configs) {
    AttentionPlan plan{config, *problem};
    if (!plan.fit())
      continue;
    add(plan);
    if ((plan.isLazy = plan.canBeLazy()))
      add(plan);
  }
  return candidates;
}

} // namespace warpsmith::schedules
