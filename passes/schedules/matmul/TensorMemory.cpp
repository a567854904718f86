// The tcgen05 matmul: one thread feeds a ring by TMA, another multiplies from it into tensor
// memory, and a warpgroup takes the sums from there through the epilogue.
//
// Blocks are persistent and have two accumulators, so one tile's epilogue runs under the next
// tile's products. Two blocks may pair up, so that each fetches only half of the right operand.

#include "passes/schedules/matmul/MatmulPlan.h"
#include "passes/schedules/matmul/TileOrder.h"
#include "passes/schedules/parts/Epilogue.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

static void multiply(KernelBuilder &kernel, const MatmulPlan &plan, Ring factors, Ring sums) {
  Value accumulator = sums.acquire().front();
  kernel.loop(0, plan.steps(), [&](Dim step) {
    Values stage = factors.wait();
    TmemMmaOp::create(kernel, stage[0], stage[1], accumulator,
                      kernel.indices.isNonNegative(step - 1));
    factors.release();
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
  Ring factors = kernel.ring(plan.ringType(), /*consumers=*/1);
  auto type = kernel.getType<TmemRingType>(
      /*stages=*/2, kernel.getType<TmemType>(plan.tile.row, plan.tile.column));
  Ring sums{&kernel, TmemRingOp::create(kernel, type, nullptr, nullptr)};

  auto forEachTile = [&](function_ref<void(Dim)> body) {
    kernel.work(order.count(), /*alternating=*/false, body);
  };
  auto consume = [&](Dim) {
    Value staging = Epilogue::allocateStaging(kernel, plan.stagingBytes());
    forEachTile([&](Dim item) { finish(kernel, plan, order.place(kernel, item), sums, staging); });
    Epilogue::drain(kernel, plan.problem);
  };
  auto produce = [&] {
    forEachTile([&](Dim item) { plan.produce(kernel, factors, order.place(kernel, item), 0); });
  };
  auto issue = [&] { forEachTile([&](Dim) { multiply(kernel, plan, factors, sums); }); };
  plan.specialize(kernel, consume, produce, issue);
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

static std::vector<Candidate> propose(const Problem &given) {
  auto problem = std::make_shared<MatmulProblem>(given, CopyEngine::Tma);
  if (problem->quantization)
    problem->quantization->keepSumsInTensorMemory();
  SmallVector<MatmulPlan, 0> plans;
  auto add = [&](MatmulPlan plan) {
    if (plan.fit(/*most=*/12) && suitsEpilogue(plan))
      plans.push_back(plan);
  };
  for (int rows : {64, 128})
    for (int columns = 16; columns <= 256; columns *= 2)
      for (bool swapped : {false, true})
        for (int depthBytes : stageDepthsFor(*problem, rows, columns)) {
          MatmulPlan plan{{"tcgen05", tcgen05, {rows, columns}, problem->depthOf(depthBytes)},
                          {.isPersistent = true},
                          *problem};
          plan.swapped = swapped;
          add(plan);
          plan.cluster = {2, 1};
          if (rows == 128 && columns >= 64)
            add(plan);
        }
  return asCandidates(problem, plans, build);
}

static std::string whyIllegal(const Problem &given) {
  MatmulProblem problem(given, CopyEngine::Tma);
  std::string why = problem.whyIllegal(tcgen05);
  if (why.empty() && problem.quantization && problem.quantization->path != Quantization::Path::Fp8)
    return "the tcgen05 schedule takes no codes but FP8 by FP8, without blocks of scales";
  return why;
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
