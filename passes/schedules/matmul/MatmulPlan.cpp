#include "passes/schedules/matmul/MatmulPlan.h"

#include "passes/schedules/parts/Epilogue.h"
#include "passes/schedules/parts/PieceSums.h"

#include <fmt/format.h>

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

std::string MatmulPlan::name() const {
  std::string name =
      fmt::format("{}-{}x{}x{}-{}stages", schedule.str(), tile.row, tile.column, depth, stages);
  if (!mma.isAsynchronous)
    name += fmt::format("-{}x{}warps", warps.row, warps.column);
  if (producerWarps && !mma.usesTensorMemory)
    name += pingpong ? "-pingpong" : groups > 1 ? fmt::format("-coop{}", groups) : "-solo";
  if (isPaired())
    name += "-pair";
  else if (clusterSize() > 1)
    name += fmt::format("-cluster{}x{}", cluster.row, cluster.column);
  if (splits > 1)
    name += fmt::format("-split{}", splits);
  if (cutsTail)
    name += "-tail";
  if (swapped)
    name += "-swap";
  if (blocksPerSm > 1)
    name += fmt::format("-{}resident", blocksPerSm);
  return name;
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

SmemType Side::stageTile(int depth) const {
  const Matrix &factor = factors.front();
  Point shape{rows(), factor.columnsFor(depth)};
  // Stacked along their contiguous axis, the factors must each be whole panels.
  Point panelled =
      factor.contiguous == Axis::Row
          ? Point{part, depth}
          : Point{shape.row, int(std::gcd(shape.column, factor.source->widestPanel(factor)))};
  return SmemType::get(panelled, factor.memory.elementType, factor.contiguous).withShape(shape);
}

bool Side::canCopy() const {
  const Matrix &factor = factors.front();
  if (factor.sources && sharers > 1)
    return false;
  if (factor.contiguous == Axis::Column)
    return part % (8 * sharers) == 0;
  int bytes = part * factor.memory.elementBytes();
  return bytes % factor.source->narrowestPanelBytes == 0 && factor.source->canFill(bytes);
}

static Side sideOf(const MatmulPlan &plan, ArrayRef<Matrix> factors, bool isOfA) {
  bool isLeft = isOfA != plan.swapped;
  // The blocks of a pair share no copies.
  int sharers = plan.isPaired() ? 1 : isLeft ? plan.cluster.column : plan.cluster.row;
  return {factors, (isLeft ? plan.tile.row : plan.tile.column) / int(factors.size()), isLeft, isOfA,
          sharers};
}

Side MatmulPlan::side(bool isLeft) const {
  bool isOfA = isLeft != swapped;
  Side side = sideOf(*this, isOfA ? problem.a : ArrayRef(problem.bs), isOfA);
  side.isHalved = !isLeft && isPaired();
  side.part /= 1 + side.isHalved;
  return side;
}

SmallVector<Side, 4> MatmulPlan::sides() const {
  SmallVector<Side, 4> all{left(), right()};
  if (const std::optional<Quantization> &codes = problem.quantization)
    for (const auto *blocks : {&codes->leftScales, &codes->rightScales, &codes->rightZeros})
      if (!blocks->empty())
        all.push_back(sideOf(*this, *blocks, blocks == &codes->leftScales));
  return all;
}

RingType MatmulPlan::ringType() const {
  auto tiles =
      llvm::map_to_vector(sides(), [&](const Side &side) { return side.stageTile(depth); });
  return RingType::get(problem.op.getContext(), problem.sources.engine, stages, tiles);
}

MmaOperands MatmulPlan::operands(Value left, Value right) const {
  bool ofA = problem.op.getFactorType().isUnsignedInteger();
  bool ofB = problem.op.getRightType().isUnsignedInteger();
  return {.left = left,
          .right = right,
          .isLeftUnsigned = swapped ? ofB : ofA,
          .isRightUnsigned = swapped ? ofA : ofB};
}

void MatmulPlan::produce(KernelBuilder &kernel, Ring ring, const TilePlace &place,
                         const Dim &firstK, Factors which, const std::optional<Dim> &count) const {
  TilePlace mine = place;
  if (Span &columns = swapped ? mine.m : mine.n; isPaired())
    columns = columns + kernel.rank() * right().part;
  auto cursors = llvm::map_to_vector(sides(), [&](const Side &side) {
    bool isMine = which == Factors::Both || side.isOfA == (which == Factors::A);
    return isMine ? side.at(side.isHalved ? mine : place, depth).open(kernel, ring) : Cursor();
  });
  kernel.loop(0, count.value_or(steps()), [&](Dim step) {
    for (auto [cursor, tile] : llvm::zip_equal(cursors, ring.acquire()))
      if (cursor)
        cursor(0, firstK + step * depth, tile);
    ring.commit();
  });
}

/// The warps that do nothing but gather the rows of A.
static int gatheringWarps(const MatmulProblem &problem) {
  return problem.a.sources ? problem.a.source->producerWarps : 0;
}

SmallVector<Producer, 2> MatmulPlan::producers(function_ref<void(Factors)> fetch) const {
  if (!gatheringWarps(problem) && !fetchesWeightsEarly())
    return {{[=] { fetch(Factors::Both); }}};
  return {{[=] { fetch(Factors::A); }, gatheringWarps(problem)}, {[=] { fetch(Factors::B); }}};
}

Value MatmulPlan::zeroSums(KernelBuilder &kernel) const {
  return kernel.fill(accumulatorLayout(), kernel.getZeroAttr(problem.sumType()));
}

Point MatmulPlan::resultTile() const {
  int rows = left().part, columns = tile.column / int(right().factors.size());
  return swapped ? Point{columns, rows} : Point{rows, columns};
}

Layout MatmulPlan::resultLayout() const {
  Layout layout = swapped ? accumulatorLayout().transposed() : accumulatorLayout();
  return layout.window({layout.shape().row, layout.shape().column / int(problem.bs.size())});
}

Dim MatmulPlan::steps() const { return ceilDiv(problem.op.getDepth(), depth * splits); }

std::optional<Layout> MatmulPlan::reductionLayout() const {
  Point share{resultTile().row / groups, resultTile().column / splits};
  if (resultTile().row % (groups * 8) || resultTile().column % (splits * 8))
    return std::nullopt;
  for (int vector : {4, 2, 1}) {
    int threads = groupWarps() * warpSize, threadsPerRow = std::gcd(share.column / vector, threads);
    if (share.row % (threads / threadsPerRow) == 0)
      return rowMajorLayout(share, vector, threadsPerRow, groupWarps());
  }
  return std::nullopt;
}

Tail<int64_t> MatmulPlan::tailAt(int64_t m) const {
  Point size = resultTile();
  int64_t tiles = llvm::divideCeil(m, size.row) * llvm::divideCeil(problem.n, size.column);
  return {tiles, problem.card.smCount, llvm::divideCeilSigned(problem.k, depth)};
}

//===----------------------------------------------------------------------===//
// Resources
//===----------------------------------------------------------------------===//

/// The sources that each thread of that many warps keeps, where A is gathered.
static int registersForSources(const MatmulPlan &plan, int warps) {
  Point shape{plan.resultTile().row, plan.depth};
  return CopyRowsOp::getLayout(shape, plan.problem.a.alignment(), warps)
      .collapsed(Axis::Column)
      .registerCount();
}

/// A consumer that copies windows, or gathers, keeps the place of each of its rows.
static int registersForRows(const MatmulPlan &plan) {
  const Matrix &a = plan.problem.a;
  if (a.sources && !plan.producerWarps)
    return registersForSources(plan, plan.groupWarps());
  if (!a.window || plan.producerWarps)
    return 0;
  int vectors = plan.resultTile().row * plan.depth / a.alignment();
  return llvm::divideCeil(vectors, plan.groupWarps() * warpSize) * (1 + a.window.getAxes().size());
}

int MatmulPlan::spareRegisters() const {
  return registersAvailable() - registersForRows(*this) -
         mma.registers(groupTile(), warps, problem.needs) -
         (problem.quantization && !mma.usesTensorMemory ? registersForQuantization(*this) : 0);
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
  // The stores of each window of columns repeat the reductions that they need.
  SmallVector<Window> windows;
  for (auto store : plan.problem.op.getBody()->getOps<graph::StoreOp>())
    if (Window own(plan.problem.op, store); windows.empty() || windows.back() != own)
      windows.push_back(own);
  reductions *= plan.problem.reducesRows ? 1 : windows.size();
  return reductions * plan.groups * layout.shape().row * warps * sizeof(int64_t);
}

int MatmulPlan::sharedBytes() const {
  constexpr int barriersAndScratch = 512;
  return ringType().getBytes() + barriersAndScratch + (isPersistent ? groups * stagingBytes() : 0) +
         reductionBytes(*this) +
         (splitsInCluster ? groups * PieceSums::sharedBytes(problem, *reductionLayout()) : 0);
}

static bool hasLegalShape(const MatmulPlan &plan) {
  const MatmulProblem &problem = plan.problem;
  Axis stacked = plan.swapped ? Axis::Row : Axis::Column;
  if (plan.groupTile()[stacked] %
          (plan.mma.smallestTile(plan.warps)[stacked] * problem.bs.size()) ||
      !plan.left().canCopy() || !plan.right().canCopy())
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
  std::optional<Layout> finished =
      plan.splitsInCluster ? plan.reductionLayout() : plan.resultLayout();
  return finished && Epilogue::canSumPieces(problem, *finished) &&
         ((!problem.quantization && problem.segments.empty()) || problem.canStoreFrom(*finished));
}

bool MatmulPlan::fetchesWeightsEarly() const {
  // A warpgroup that hands its registers over must be one role.
  bool mayMoveRegisters = isPersistent && consumerWarps() > warpsPerWarpgroup;
  return problem.canFetchWeightsEarly && !mayMoveRegisters && problem.sources.producerWarps &&
         !mma.usesTensorMemory && clusterSize() == 1 && resultTile().row <= fewRows;
}

/// On an H100, 4-bit weights stream up to a tenth slower once an SM asks for much more than this at
/// a time. But early weights have the whole kernel before this one in which to arrive.
static int mostStagesOfCodes(const MatmulPlan &plan) {
  constexpr int inFlight = 80 << 10;
  if (!pipelinesCodes(plan) || plan.problem.bs.front().span != 2 || plan.fetchesWeightsEarly())
    return INT_MAX;
  int bytes = plan.blocksPerSm * plan.left().stageTile(plan.depth).getBytes();
  return std::max(inFlight / bytes, 3 + pipelinesCodesAcrossStages(plan));
}

bool MatmulPlan::fit(int most) {
  int gathering = gatheringWarps(problem);
  bool hasTwoProducers = gathering || fetchesWeightsEarly();
  addProducer(problem.sources.producerWarps + mma.usesTensorMemory + hasTwoProducers,
              problem.target);
  if (constexpr int besideSources = 40; gathering)
    producerRegisters = llvm::alignTo(registersForSources(*this, gathering) + besideSources, 8);
  if (!hasLegalShape(*this) || spareRegisters() < 0 ||
      mma.launchRegisters(tile) > registersAtLaunch() || producerRegisters > registersAtLaunch())
    return false;
  int64_t room = sharedAvailable(problem.target);
  // cp.async finds the taps of narrow windows in L1, which is what shared memory leaves.
  if (constexpr double sharedShare = 0.7;
      problem.a.window && !producerWarps && problem.a.window.getSlots() < problem.depthOf(128))
    room *= sharedShare;
  stages = 2;
  int stageBytes = ringType().getStageBytes();
  stages = std::min<int64_t>(most, stages + (room - sharedBytes()) / stageBytes);
  if (stages < 3)
    return false;
  // Three stages leave DRAM's latency exposed.
  if (stages == 3 && mma.isAsynchronous && isPersistent) {
    slimStaging = true;
    slimStaging = sharedBytes() + stageBytes <= room;
    stages += slimStaging;
  }
  stages = std::min(stages, mostStagesOfCodes(*this));

  // After the main loop, the ring's memory holds the partial sums or the staged results.
  int reused = splitsInCluster ? tile.row * tile.column * sizeof(float) : stagingBytes();
  return isPersistent || reused <= stages * stageBytes;
}

//===----------------------------------------------------------------------===//
// Candidates
//===----------------------------------------------------------------------===//

SmallVector<int> stageDepthsFor(const MatmulProblem &problem, int left, int right) {
  // A small tile's stage is over so soon that the barriers count, unless it is deeper.
  int rows = (problem.widensCodes() ? left / 4 : left) + right;
  SmallVector<int> depths{128, 256, 512};
  depths.resize(rows <= 96 ? 3 : rows <= 192 ? 2 : 1);
  // That much of A goes with two lines of 4-bit codes, which DRAM delivers faster than one.
  if (problem.widensCodes() && rows <= 48)
    depths.push_back(1024);
  // A few channels or taps may not come out even, and TMA is slow to fill in the rest.
  int64_t bytes = problem.op.getDepth().getConstant().value_or(0) * problem.elementBytes();
  if (problem.quantization || bytes % 128 == 0)
    return depths;
  if (bytes <= 96)
    depths.push_back(llvm::alignTo(bytes, instructionBytes));
  else if (problem.a.window)
    for (int depth : {64, 96, 192, 320, 448})
      if (bytes % depth == 0)
        depths.push_back(depth);
  return depths;
}

void forEachWarpTiling(const MatmulProblem &problem, function_ref<void(Point, Point, int)> visit) {
  for (Point warps : {Point{1, 4}, Point{2, 2}, Point{4, 1}, Point{2, 4}, Point{4, 2}})
    for (int rows : {16, 32, 48, 64})
      for (int columns : {16, 32, 48, 64})
        // Codes take a fraction of the bytes that they are widened to.
        for (int bytes = 64; bytes <= (problem.widensCodes() ? 512 : 128); bytes *= 2)
          visit({rows * warps.row, columns * warps.column}, warps, problem.depthOf(bytes));
}

std::vector<Candidate> asCandidates(std::shared_ptr<const MatmulProblem> problem,
                                    ArrayRef<MatmulPlan> plans,
                                    void (*build)(KernelBuilder &, const MatmulPlan &)) {
  std::vector<Candidate> candidates;
  std::string note = problem->quantization ? problem->quantization->describe() : "";
  // Swapped, a full-size side input is loaded an element at a time, each into its own register.
  int forTransposedLoads = problem->loadedBytes ? 64 : 0;
  for (const MatmulPlan &plan : plans)
    candidates.push_back(
        {.name = plan.name(),
         .cost = [problem, plan](int64_t m) { return plan.cost(m); },
         .build =
             [problem, plan, build](KernelBuilder &kernel) {
               kernel.indices.usesReciprocals = problem->dividesRows();
               build(kernel, plan);
             },
         .spareRegisters = plan.spareRegisters() - (plan.swapped ? forTransposedLoads : 0),
         .needsIdleCard = [problem, plan](int64_t m) { return plan.needsIdleCard(m); },
         .note = note});
  return candidates;
}

} // namespace warpsmith::schedules
