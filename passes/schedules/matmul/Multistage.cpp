// The multistage matmul, for every target: all warps copy with cp.async, several stages ahead, and
// multiply with mma.sync from fragments that they load one slice ahead.

#include "passes/schedules/matmul/Multiplier.h"
#include "passes/schedules/parts/Epilogue.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {
namespace {

class MultistageKernel {
public:
  MultistageKernel(KernelBuilder &kernel, const MatmulPlan &plan)
      : kernel(kernel), plan(plan), problem(plan.problem), order(problem, plan.resultTile()) {}

  void build();

private:
  /// Fills the tiles of a stage that belong to one operand.
  void copy(bool isLeft, ValueRange stage, const Dim &step);
  Value multiply();
  void sumSplits(Value partial, const Dim &tile, const Dim &split,
                 function_ref<void(Value)> finish);

  KernelBuilder &kernel;
  const MatmulPlan &plan;
  const MatmulProblem &problem;
  TileOrder order;
  Ring ring;
  /// One for each tile of a stage.
  SmallVector<Cursor, 4> cursors;
  TilePlace place;
  /// Where this block's part of the depth starts.
  Dim firstK;
};

} // namespace

void MultistageKernel::build() {
  plan.launch(kernel, order.count() * plan.splits);
  ring = kernel.ring(plan.ringType());

  Dim block = kernel.clusterIndex();
  Dim tile = kernel.indices.let(floorDiv(block, plan.splits), order.count());
  Dim split = kernel.indices.let(mod(block, plan.splits), plan.splits);
  order.leaveIfSurplus(kernel, tile);
  place = order.place(kernel, tile);
  firstK = split * plan.steps() * plan.depth;
  for (const Side &side : plan.sides()) {
    // A split ends where the next begins. Codes and scales may go past K, to the end of a block.
    Patch patch = side.at(place, plan.depth);
    if (plan.splits > 1 || problem.quantization)
      for (Matrix &factor : patch.matrices)
        factor.columns = ceilDiv(
            min(firstK + plan.steps() * plan.depth, factor.columns * factor.span), factor.span);
    cursors.push_back(patch.open(kernel, ring));
  }

  auto finish = [&](Value sums) {
    Epilogue(kernel, problem, plan.resultLayout(), place).finish(sums, ring.value);
    Epilogue::drain(kernel, problem);
  };
  Value sums = multiply();
  if (plan.splits == 1)
    finish(sums);
  else
    sumSplits(sums, tile, split, finish);
}

void MultistageKernel::copy(bool isLeft, ValueRange stage, const Dim &step) {
  for (auto [side, cursor, tile] : llvm::zip_equal(plan.sides(), cursors, stage))
    if (side.isLeft == isLeft)
      cursor(0, firstK + step * plan.depth, tile);
}

/// Copies past the end of the depth fetch nothing, so the loop needs no tail.
Value MultistageKernel::multiply() {
  int ahead = plan.stages - 1;
  kernel.loop(0, ahead, [&](Dim step) {
    Values free = ring.acquire();
    copy(/*isLeft=*/true, free, step);
    copy(/*isLeft=*/false, free, step);
    ring.commit();
  });

  Multiplier multiplier(kernel, plan, place);
  int lastSlice = multiplier.sliceCount() - 1;
  struct State {
    Value sums;
    Values stage;
    MmaOperands operands;

    auto fields() { return std::tie(sums, stage, operands); }
  } state{plan.zeroSums(kernel), ring.wait()};
  state.operands = multiplier.load(state.stage, firstK, 0);

  state = kernel.loop(0, plan.steps(), state, [&](Dim step, const State &before) {
    auto [running, stage, operands] = before;
    running = multiplier.begin(running);
    Values free = ring.acquire();
    Dim k = firstK + step * plan.depth;
    for (int slice = 0; slice <= lastSlice; ++slice) {
      // The barrier comes before the last slice, so the next stage's first loads run under it.
      if (slice == lastSlice)
        stage = ring.wait();
      MmaOperands next = slice == lastSlice ? multiplier.load(stage, k + plan.depth, 0)
                                            : multiplier.load(stage, k, slice + 1);
      if (slice == 0)
        copy(/*isLeft=*/true, free, step + ahead);
      if (slice == lastSlice / 2) {
        copy(/*isLeft=*/false, free, step + ahead);
        ring.commit();
      }
      running = multiplier.add(operands, running, k + slice * problem.instructionDepth());
      operands = next;
    }
    return State{multiplier.end(before.sums, running), stage, operands};
  });
  ring.close();
  return state.sums;
}

/// Every block writes its partial sums. The last to arrive adds them up in the order of the splits,
/// so the result does not depend on which one that is.
void MultistageKernel::sumSplits(Value partial, const Dim &tile, const Dim &split,
                                 function_ref<void(Value)> finish) {
  int tileSize = plan.tile.row * plan.tile.column;
  Memory scratch{MemoryKind::Scratch, 0, problem.sumType(), order.count() * plan.splits * tileSize};
  kernel.op().setScratchBytes(scratch.elementCount * sizeof(float));
  auto partialOf = [&](const Dim &part) {
    return [=, this](ValueRange) {
      return Place{kernel.indices.narrowest((tile * plan.splits + part) * tileSize +
                                            Indices::row() * plan.tile.column + Indices::column())};
    };
  };

  constexpr int pair = 2;
  Layout layout = plan.accumulatorLayout();
  kernel.scatter(partial, scratch, pair, {}, partialOf(split));
  kernel.whenLast(order.count(), tile, plan.splits, [&] {
    auto read = [&](const Dim &part) {
      return kernel.gather(scratch, layout, pair, {}, partialOf(part));
    };
    finish(kernel.loop(1, plan.splits, read(0),
                       [&](Dim part, Value total) { return kernel.add(total, read(part)); }));
  });
}

//===----------------------------------------------------------------------===//
// Candidates
//===----------------------------------------------------------------------===//

static std::vector<Candidate> propose(const Problem &given) {
  auto problem = std::make_shared<const MatmulProblem>(given, CopyEngine::CpAsync);
  SmallVector<MatmulPlan, 0> plans;
  forEachWarpTiling(*problem, [&](Point tile, Point warps, int depth) {
    for (int splits : {1, 2, 4, 8, 16}) {
      for (int blocksPerSm : {1, 2, 4}) {
        MatmulPlan plan{{"multistage", mmaSync, tile, depth},
                        {.warps = warps, .blocksPerSm = blocksPerSm},
                        *problem};
        plan.splits = splits;
        if (plan.fit(/*most=*/tile.row * tile.column > 64 * 64 ? 4 : 6))
          plans.push_back(plan);
      }
    }
  });
  return asCandidates(problem, plans, [](KernelBuilder &kernel, const MatmulPlan &plan) {
    MultistageKernel(kernel, plan).build();
  });
}

extern const Schedule multistageMatmul{
    .name = "multistage",
    .tier = Tier::Portable,
    .handles = isProduct,
    .whyIllegal = [](const Problem &problem) { return MatmulProblem(problem).whyIllegal(mmaSync); },
    .propose = propose,
    .bucketLimitsOf = bucketLimitsOfProduct,
};

} // namespace warpsmith::schedules
