#include "passes/schedules/matmul/MatmulConfig.h"

#include "passes/schedules/Occupancy.h"
#include "passes/schedules/matmul/Epilogue.h"

#include <fmt/format.h>

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

std::string MatmulConfig::name() const {
  static constexpr const char *styles[] = {"wgmma", "tma", "multistage"};
  std::string name =
      fmt::format("{}-{}x{}x{}-{}stages", styles[int(style)], tile.row, tile.column, depth, stages);
  if (style != MatmulStyle::Wgmma)
    name += fmt::format("-{}x{}warps", warps.row, warps.column);
  if (isSpecialized())
    name += pingpong ? "-pingpong" : groups > 1 ? fmt::format("-coop{}", groups) : "-solo";
  if (clusterSize() > 1)
    name += fmt::format("-cluster{}x{}", cluster.row, cluster.column);
  if (splits > 1)
    name += fmt::format("-split{}", splits);
  if (swapped)
    name += "-swap";
  if (blocksPerSm > 1)
    name += fmt::format("-{}resident", blocksPerSm);
  return name;
}

Layout MatmulConfig::accumulatorLayout() const {
  return style == MatmulStyle::Wgmma ? warpgroupAccumulatorLayout(groupTile())
                                     : warpAccumulatorLayout(groupTile(), warps);
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

static Side sideOf(const MatmulPlan &plan, ArrayRef<Matrix> factors, bool isOfA) {
  bool isLeft = isOfA != plan.swapped;
  return {factors, (isLeft ? plan.tile.row : plan.tile.column) / int(factors.size()), isLeft,
          isOfA};
}

Side MatmulPlan::left() const {
  return sideOf(*this, swapped ? ArrayRef(problem.bs) : problem.a, !swapped);
}

Side MatmulPlan::right() const {
  return sideOf(*this, swapped ? problem.a : ArrayRef(problem.bs), swapped);
}

SmallVector<Side, 4> MatmulPlan::sides() const {
  SmallVector<Side, 4> all{left(), right()};
  if (const std::optional<Quantization> &codes = problem.quantization)
    for (const auto *blocks : {&codes->leftScales, &codes->rightScales, &codes->rightZeros})
      if (!blocks->empty())
        all.push_back(sideOf(*this, *blocks, blocks == &codes->leftScales));
  return all;
}

SmemType MatmulPlan::stageTile(const Side &side) const {
  const Matrix &factor = side.factors.front();
  Point shape{side.rows(), factor.columnsFor(depth)};
  // Stacked along their contiguous axis, the factors must each be whole panels.
  Point panelled = factor.contiguous == Axis::Row ? Point{side.part, depth} : shape;
  return SmemType::get(panelled, factor.memory.elementType, factor.contiguous).withShape(shape);
}

RingType MatmulPlan::ringType() const {
  auto tiles = llvm::map_to_vector(sides(), [&](const Side &side) { return stageTile(side); });
  return RingType::get(problem.op.getContext(),
                       isSpecialized() ? CopyEngine::Tma : CopyEngine::CpAsync, stages, tiles);
}

Point MatmulPlan::resultTile() const {
  return swapped ? Point{right().part, left().part} : Point{left().part, right().part};
}

Layout MatmulPlan::resultLayout() const {
  Layout layout = swapped ? accumulatorLayout().transposed() : accumulatorLayout();
  return layout.window({layout.shape().row, layout.shape().column / int(problem.bs.size())});
}

Dim MatmulPlan::steps() const { return ceilDiv(problem.op.getDepth(), depth * splits); }

std::optional<Layout> MatmulPlan::reductionLayout() const {
  Point share{resultTile().row / groups, resultTile().column / splits};
  int threads = groupWarps() * warpSize;
  if (resultTile().row % (groups * 8) || resultTile().column % (splits * 8))
    return std::nullopt;
  for (int vector : {4, 2, 1}) {
    int threadsPerRow = std::gcd(share.column / vector, threads);
    if (share.row % (threads / threadsPerRow) == 0)
      return rowMajorLayout(share, vector, threadsPerRow, groupWarps());
  }
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Resources
//===----------------------------------------------------------------------===//

bool MatmulPlan::movesRegisters() const {
  return isSpecialized() && consumerWarps() > warpsPerWarpgroup && splits == 1 &&
         blocksPerSm == 1 && problem.target.has(Feature::SetMaxNReg);
}

int MatmulPlan::blockWarps() const {
  return consumerWarps() + (movesRegisters() ? warpsPerWarpgroup : isSpecialized());
}

int MatmulPlan::producerRegisters() const { return registersOfProducer(consumerWarps()); }

int MatmulPlan::registersAvailable() const {
  return registerBudget(blockWarps(), blocksPerSm,
                        movesRegisters() ? std::optional(producerRegisters()) : std::nullopt);
}

int MatmulPlan::registersNeeded() const {
  Point mine = groupTile();
  int sums = mine.row * mine.column / (groupWarps() * warpSize);
  int forCodes = problem.quantization ? registersForQuantization(*this) : 0;
  if (style == MatmulStyle::Wgmma)
    return sums + forCodes + wgmmaOverheadRegisters + (problem.op.getPrologue() ? mine.row / 2 : 0);
  // Two instructions' worth of operands: one being multiplied, and one being loaded.
  int operands = 2 * (mine.row / warps.row + mine.column / warps.column) / 4;
  return (problem.splitsFactors() ? 2 : 1) * (sums + operands) + forCodes +
         mmaSyncOverheadRegisters;
}

int MatmulPlan::stagingBytes() const {
  return Epilogue::stagingBytes(problem, resultLayout(), slimStaging);
}

/// Each reduction whose terms lie in several warps has a slot of its own for each row and warp.
static int reductionBytes(const MatmulPlan &plan) {
  if (!plan.problem.reducesRows && plan.problem.segments.empty())
    return 0;
  Layout layout = plan.resultLayout();
  int warps = 1, reductions = 0;
  for (Digit digit : layout.warps())
    warps *= digit.step.column ? digit.size : 1;
  for (auto reduce : plan.problem.op.getBody()->getOps<graph::RowReduceOp>()) {
    if (int segment = reduce.getSegment())
      reductions += layout.keepsSegmentsInWarps(segment) ? 0 : layout.shape().column / segment;
    else
      reductions += warps > 1;
  }
  return reductions * plan.groups * layout.shape().row * warps * sizeof(int64_t);
}

int MatmulPlan::sharedBytes() const {
  constexpr int barriersAndScratch = 512;
  bool ownsStaging = isSpecialized() && splits == 1;
  return ringType().getBytes() + barriersAndScratch + (ownsStaging ? groups * stagingBytes() : 0) +
         reductionBytes(*this);
}

/// Whether the side's tile is whole panels, and each copy into it a legal box.
static bool canCopy(const MatmulPlan &plan, const Side &side, int sharers) {
  const Matrix &factor = side.factors.front();
  if (factor.contiguous == Axis::Column)
    return side.part % (8 * sharers) == 0;
  int bytes = side.part * factor.memory.elementBytes();
  return plan.isSpecialized() ? bytes % 64 == 0 : llvm::isPowerOf2_32(bytes) && bytes >= 32;
}

static bool hasLegalShape(const MatmulPlan &plan) {
  const MatmulProblem &problem = plan.problem;
  int atom = plan.style == MatmulStyle::Wgmma ? (plan.swapped ? 64 : 8) : 16 * plan.warps.column;
  int stacked = plan.swapped ? plan.groupTile().row : plan.tile.column;
  if (stacked % (atom * problem.bs.size()) || !canCopy(plan, plan.left(), plan.cluster.column) ||
      !canCopy(plan, plan.right(), plan.cluster.row))
    return false;
  // A group must hold gate and up of the same columns, and a prologue needs A in registers.
  if (plan.swapped && (problem.op.getPrologue() || (problem.bs.size() > 1 && plan.groups > 1)))
    return false;
  if (problem.reducesRows &&
      (plan.swapped || plan.splits > 1 || plan.cluster.column > 1 ||
       problem.ranges.bounds(problem.op.getN()).hi > plan.resultTile().column))
    return false;
  if (problem.quantization && !suitsQuantization(plan))
    return false;
  if (plan.splits > 1 && problem.k < 2 * plan.depth * plan.splits)
    return false;
  return !plan.isSpecialized() || plan.splits == 1 || plan.reductionLayout();
}

bool MatmulPlan::fit(int most) {
  if (!hasLegalShape(*this) || registersNeeded() > registersAvailable())
    return false;
  // ptxas wants each instruction to fit in the registers of the launch, whatever a role gains.
  if (style == MatmulStyle::Wgmma &&
      tile.column / 2 + wgmmaOverheadRegisters > registerBudget(blockWarps(), blocksPerSm))
    return false;
  int64_t room = sharedBudget(problem.target, blocksPerSm);
  stages = 2;
  int stageBytes = ringType().getStageBytes();
  stages = std::min<int64_t>(most, stages + (room - sharedBytes()) / stageBytes);
  if (stages < 3)
    return false;
  // Three stages leave DRAM's latency exposed.
  if (stages == 3 && most > 3 && style == MatmulStyle::Wgmma && splits == 1) {
    slimStaging = true;
    slimStaging = sharedBytes() + stageBytes <= room;
    stages += slimStaging;
  }

  // After the main loop, the ring's memory holds the partial sums or the staged results.
  int reused = 0;
  if (!isSpecialized())
    reused = stagingBytes();
  else if (splits > 1)
    reused = tile.row * tile.column * sizeof(float);
  return reused <= stages * stageBytes;
}

//===----------------------------------------------------------------------===//
// Candidates
//===----------------------------------------------------------------------===//

void forEachWarpTiling(const MatmulProblem &problem, function_ref<void(Point, Point, int)> visit) {
  for (Point warps : {Point{1, 4}, Point{2, 2}, Point{4, 1}, Point{2, 4}, Point{4, 2}})
    for (int rows : {16, 32, 48, 64})
      for (int columns : {16, 32, 48, 64})
        // Codes take a fraction of the bytes that they are widened to.
        for (int bytes = 64; bytes <= (problem.widensCodes() ? 512 : 128); bytes *= 2)
          visit({rows * warps.row, columns * warps.column}, warps, problem.depthOf(bytes));
}

/// Swapped, a full-size side input is loaded an element at a time, each into a register of its own.
static int spareRegistersOf(const MatmulPlan &plan) {
  constexpr int forTransposedLoads = 64;
  return plan.registersAvailable() - plan.registersNeeded() -
         (plan.swapped && plan.problem.loadedBytes ? forTransposedLoads : 0);
}

std::vector<Candidate> asCandidates(std::shared_ptr<const MatmulProblem> problem,
                                    ArrayRef<MatmulPlan> plans,
                                    void (*build)(KernelBuilder &, const MatmulPlan &)) {
  std::vector<Candidate> candidates;
  std::string note = problem->quantization ? problem->quantization->describe() : "";
  for (const MatmulPlan &plan : plans)
    candidates.push_back(
        {.name = plan.name(),
         .cost = [problem, plan](int64_t m) { return plan.cost(m); },
         .build = [problem, plan, build](KernelBuilder &k) { build(k, plan); },
         .spareRegisters = spareRegistersOf(plan),
         .needsIdleCard = [problem, plan](int64_t m) { return plan.needsIdleCard(m); },
         .note = note});
  return candidates;
}

} // namespace warpsmith::schedules
