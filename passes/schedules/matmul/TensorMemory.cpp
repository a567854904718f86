// The tcgen05 matmul: one thread feeds a ring by TMA, another multiplies from it into tensor
// memory, and a warpgroup takes the sums from there through the epilogue.
//
// Blocks are persistent and have two accumulators, so one tile's epilogue runs under the next
// tile's products. Two blocks may pair up, so that each fetches only half of the right operand.
// Where codes have blocks of scales, another warpgroup moves those into tensor memory.

#include "passes/schedules/matmul/MatmulPlan.h"
#include "passes/schedules/matmul/TensorMemoryScales.h"
#include "passes/schedules/matmul/TileOrder.h"
#include "passes/schedules/parts/Epilogue.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

static constexpr int accumulators = 2;

/// `scales` is null unless the product has blocks of them.
static void multiply(KernelBuilder &kernel, const MatmulPlan &plan, Ring factors, Ring scales,
                     Ring sums) {
  Value accumulator = sums.acquire().front();
  kernel.loop(0, plan.steps(), [&](Dim step) {
    Values stage = factors.wait(), ofStage = scales.value ? scales.wait() : Values(2);
    TmemMmaOp::create(kernel, stage[0], stage[1], accumulator,
                      kernel.indices.isNonNegative(step - 1), ofStage[0], ofStage[1]);
    factors.release();
    if (scales.value)
      scales.release();
  });
  sums.commit();
}

static void finish(KernelBuilder &kernel, const MatmulPlan &plan, const TilePlace &place, Ring sums,
                   Value staging) {
  Epilogue epilogue(kernel, plan.problem, plan.resultLayout(), place);
  epilogue.prefetch(plan.spareRegisters());
  Value accumulator = sums.wait().front();

  TmemLoadOp load;
  auto fetch = [&](int index, Point origin, Point shape) {
    // A load takes all of the accumulator's rows, which are the result's columns if swapped.
    Axis along = plan.swapped ? Axis::Row : Axis::Column, across = otherAxis(along);
    Layout layout = tensorMemoryLayout({plan.tile.row, shape[along]});
    // Each block of a pair supplies its own stack of gate and up.
    Side right = plan.right();
    int column =
        origin[along] / right.part * right.rows() + index * right.part + origin[along] % right.part;
    load =
        TmemLoadOp::create(kernel, FragType::get(kernel.getF32Type(), layout), accumulator, column);
    Value loaded = plan.swapped ? Value(TransposeOp::create(kernel, load)) : load.getResult();
    return kernel.slice(loaded, Point::along(across, origin[across]), shape);
  };
  epilogue.finishInSlabs(fetch, staging, plan.slimStaging);

  // The accumulator is free as soon as the last slab has left it.
  OpBuilder::InsertionGuard guard(kernel);
  kernel.setInsertionPointAfter(load);
  sums.release();
}

static void build(KernelBuilder &kernel, const MatmulPlan &plan) {
  TileOrder order(plan.problem, plan.resultTile(), plan.resultCluster(), /*staysInside=*/true);
  Dim resident = floorDiv(KernelBuilder::smCount(), plan.clusterSize());
  plan.launch(kernel, min(order.count(), max(resident, 1)), plan.clusterSize());
  Ring factors = kernel.ring(plan.ringType(), /*consumers=*/1 + plan.helperWarps);
  auto tile = kernel.getType<TmemType>(plan.tile.row, plan.tile.column, kernel.getF32Type());
  auto type = kernel.getType<TmemRingType>(accumulators, tile);
  Ring sums = tensorMemoryRing(kernel, type), scales;
  if (plan.helperWarps)
    scales = tensorMemoryRing(kernel, ringOfScales(plan, TmemType::wordsPerLane - type.getWords()));

  auto forEachTile = [&](function_ref<void(const TilePlace &)> body) {
    order.forEach(kernel, /*alternating=*/false, body);
  };
  auto consume = [&](Dim) {
    Value staging = Epilogue::allocateStaging(kernel, plan.stagingBytes());
    forEachTile([&](const TilePlace &place) { finish(kernel, plan, place, sums, staging); });
    Epilogue::drain(kernel, plan.problem);
  };
  auto produce = [&](Factors which) {
    forEachTile([&](const TilePlace &place) { plan.produce(kernel, factors, place, 0, which); });
  };
  auto issue = [&](Dim) {
    forEachTile([&](const TilePlace &) { multiply(kernel, plan, factors, scales, sums); });
  };
  auto help = [&] {
    forEachTile([&](const TilePlace &) { moveScales(kernel, plan, factors, scales); });
  };
  plan.specialize(kernel, consume, plan.producers(produce), issue, help);
}

/// Whether the threads of the epilogue get the sums that they need together.
static bool suitsEpilogue(const MatmulPlan &plan) {
  constexpr int mostSumsInRegisters = 128;
  // Stacked on the left, gate and up would reach different warps.
  if (plan.swapped && plan.problem.bs.size() > 1)
    return false;
  // A slab must lie within one block's part of the gate.
  if (constexpr int slab = 64;
      plan.isPaired() && plan.problem.bs.size() > 1 &&
      (plan.right().part < slab || plan.problem.reducesRows || !plan.problem.segments.empty()))
    return false;
  if (plan.problem.reducesRows && plan.accumulatorLayout().registerCount() > mostSumsInRegisters)
    return false;
  return plan.problem.canStoreFrom(plan.resultLayout());
}

/// Products with scales have 128 rows and whole quarters of scales, and leave room for those.
static SmallVector<Point> tilesFor(bool hasScales) {
  if (hasScales)
    return {{128, 32}, {128, 64}, {128, 128}, {128, 192}};
  SmallVector<Point> tiles;
  for (int rows : {64, 128})
    for (int columns = 16; columns <= 256; columns *= 2)
      tiles.push_back({rows, columns});
  return tiles;
}

static std::vector<Candidate> propose(const Problem &given) {
  auto problem = std::make_shared<MatmulProblem>(given, CopyEngine::Tma, /*inTensorMemory=*/true);
  bool hasScales = problem->quantization && problem->quantization->block;
  SmallVector<MatmulPlan, 0> plans;
  auto add = [&](MatmulPlan plan) {
    if (plan.fit(/*most=*/12) && suitsEpilogue(plan))
      plans.push_back(plan);
  };
  for (Point tile : tilesFor(hasScales))
    for (bool swapped : {false, true})
      for (int depthBytes : hasScales ? SmallVector<int>{scaledStageBytes}
                                      : stageDepthsFor(*problem, tile.row, tile.column)) {
        MatmulPlan plan{{"tcgen05", tcgen05, tile, problem->depthOf(depthBytes)},
                        {.isPersistent = true, .helperWarps = hasScales ? warpsPerWarpgroup : 0},
                        *problem};
        plan.swapped = swapped;
        add(plan);
        plan.cluster = {2, 1};
        // A pair's columns alternate between gate and up, and a tile of scales does not.
        if (tile.row == 128 && tile.column >= 64 && !(hasScales && problem->bs.size() > 1))
          add(plan);
      }
  return asCandidates(problem, plans, build);
}

static std::string whyIllegal(const Problem &given) {
  MatmulProblem problem(given, CopyEngine::Tma, /*inTensorMemory=*/true);
  if (given.target.has(Feature::Tcgen05) && problem.widensCodes())
    return "tcgen05 takes codes only on both sides: FP8, MXFP8, MXFP4 or NVFP4";
  return problem.whyIllegal(tcgen05);
}

extern const Schedule tcgen05Matmul{
    .name = "tcgen05",
    .tier = Tier::Native,
    .handles = isProduct,
    .whyIllegal = whyIllegal,
    .propose = propose,
    .bucketLimitsOf = bucketLimitsOfProduct,
};

} // namespace warpsmith::schedules
