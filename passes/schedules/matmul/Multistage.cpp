// The multistage matmul, for every target: all warps copy with cp.async, several stages ahead, and
// multiply with mma.sync from fragments that they load one slice ahead.

#include "passes/schedules/matmul/Epilogue.h"
#include "passes/schedules/matmul/Multiplier.h"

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
  void copy(const Side &side, const Span &rows, Value tile, const Dim &step);
  Value multiply();
  void sumSplits(Value partial, const Dim &tile, const Dim &split,
                 function_ref<void(Value)> finish);

  KernelBuilder &kernel;
  const MatmulPlan &plan;
  const MatmulProblem &problem;
  TileOrder order;
  Value ring;
  TilePlace place;
  /// This block's part of the depth.
  Dim firstK, endK;
};

} // namespace

void MultistageKernel::build() {
  kernel.launch({.warps = plan.blockWarps(),
                 .grid = order.count() * plan.splits,
                 .blocksPerSm = plan.blocksPerSm});
  ring = RingOp::create(kernel, plan.ringType(), nullptr, false, nullptr, nullptr);

  Dim block = kernel.clusterIndex();
  Dim tile = kernel.indices.let(floorDiv(block, plan.splits), order.count());
  Dim split = kernel.indices.let(mod(block, plan.splits), plan.splits);
  place = order.place(kernel, tile);
  firstK = split * plan.steps() * plan.depth;
  endK = problem.op.getDepth();
  if (plan.splits > 1)
    endK = min(firstK + plan.steps() * plan.depth, endK);

  auto finish = [&](Value sums) {
    Epilogue(kernel, problem, plan.resultLayout(), place).finish(sums, ring);
    Epilogue::drain(kernel, problem);
  };
  Value sums = multiply();
  if (plan.splits == 1)
    finish(sums);
  else
    sumSplits(sums, tile, split, finish);
}

void MultistageKernel::copy(const Side &side, const Span &rows, Value tile, const Dim &step) {
  for (auto [index, factor] : llvm::enumerate(side.factors)) {
    Value view = factor.view(kernel, place.batch, endK);
    Value part = kernel.subview(tile, index * side.part, 0, {side.part, plan.depth});
    CopyOp::create(kernel, view,
                   factor.viewCoordinates(kernel, rows.first, firstK + step * plan.depth), part,
                   ring);
  }
}

/// Copies past the end of the depth fetch nothing, so the loop needs no tail.
Value MultistageKernel::multiply() {
  int ahead = plan.stages - 1;
  kernel.loop(0, ahead, [&](Dim step) {
    Values free = kernel.acquire(ring);
    copy(plan.left(), place.m, free[0], step);
    copy(plan.right(), place.n, free[1], step);
    kernel.commit(ring);
  });

  Multiplier multiplier(kernel, plan, place);
  int lastSlice = multiplier.sliceCount() - 1;
  Value zeros = kernel.fill(plan.accumulatorLayout(), kernel.getF32FloatAttr(0));
  Values first = kernel.wait(ring), firstOperands = multiplier.load(first, 0);
  Values state{zeros, first[0], first[1], firstOperands[0], firstOperands[1]};

  state = kernel.loop(0, plan.steps(), state, [&](Dim step, ValueRange carried) -> Values {
    Values stage = carried.slice(1, 2), operands = carried.slice(3, 2), free = kernel.acquire(ring);
    Value running = multiplier.begin(carried[0]);
    for (int slice = 0; slice <= lastSlice; ++slice) {
      // The barrier comes before the last slice, so the next stage's first loads run under it.
      if (slice == lastSlice)
        stage = kernel.wait(ring);
      Values next = multiplier.load(stage, slice == lastSlice ? 0 : slice + 1);
      if (slice == 0)
        copy(plan.left(), place.m, free[0], step + ahead);
      if (slice == lastSlice / 2) {
        copy(plan.right(), place.n, free[1], step + ahead);
        kernel.commit(ring);
      }
      running = multiplier.multiply(operands, running, firstK + step * plan.depth, slice);
      operands = next;
    }
    return {multiplier.end(carried[0], running), stage[0], stage[1], operands[0], operands[1]};
  });
  CloseOp::create(kernel, ring);
  return state[0];
}

/// Every block writes its partial sums. The last to arrive adds them up in the order of the splits,
/// so the result does not depend on which one that is.
void MultistageKernel::sumSplits(Value partial, const Dim &tile, const Dim &split,
                                 function_ref<void(Value)> finish) {
  int tileSize = plan.tile.row * plan.tile.column;
  Memory scratch{MemoryKind::Scratch, 0, kernel.getF32Type(),
                 order.count() * plan.splits * tileSize};
  Memory counters{MemoryKind::Counters, 0, kernel.getI32Type(), order.count()};
  kernel.op().setScratchBytes(scratch.elementCount * sizeof(float));
  kernel.op().setCounters(counters.elementCount);
  auto partialOf = [&](const Dim &part) {
    return [=, this](ValueRange) {
      return Place{kernel.indices.narrowest((tile * plan.splits + part) * tileSize +
                                            Indices::row() * plan.tile.column + Indices::column())};
    };
  };

  constexpr int pair = 2;
  Layout layout = plan.accumulatorLayout();
  kernel.scatter(partial, scratch, pair, {}, partialOf(split));
  Value counter = kernel.indices.i32(tile), arrivals = kernel.indices.i32(plan.splits);
  kernel.when(TicketOp::create(kernel, kernel.buffer(counters), counter, arrivals, nullptr), [&] {
    Value total = kernel.gather(scratch, layout, pair, {}, partialOf(0));
    finish(kernel.loop(1, plan.splits, total, [&](Dim part, ValueRange soFar) -> Values {
      return {kernel.add(soFar[0], kernel.gather(scratch, layout, pair, {}, partialOf(part)))};
    })[0]);
  });
}

//===----------------------------------------------------------------------===//
// Candidates
//===----------------------------------------------------------------------===//

static std::vector<Candidate> propose(const Problem &given) {
  auto problem = std::make_shared<const MatmulProblem>(given);
  SmallVector<MatmulPlan, 0> plans;
  forEachWarpTiling(*problem, [&](Point tile, Point warps, int depth) {
    for (int splits : {1, 2, 4, 8, 16}) {
      for (int blocksPerSm : {1, 2, 4}) {
        MatmulPlan plan{{.style = MatmulStyle::Multistage,
                         .tile = tile,
                         .depth = depth,
                         .warps = warps,
                         .splits = splits,
                         .blocksPerSm = blocksPerSm},
                        *problem};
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
    .whyIllegal = [](const Problem &problem) { return MatmulProblem(problem).whyNotTensorCores(); },
    .propose = propose,
};

} // namespace warpsmith::schedules
