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
  /// Fills the tiles of a stage that belong to one operand.
  void copy(bool isLeft, ValueRange stage, const Dim &step);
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

void MultistageKernel::copy(bool isLeft, ValueRange stage, const Dim &step) {
  Dim row = (isLeft ? place.m : place.n).first, k = firstK + step * plan.depth;
  for (auto [side, tile] : llvm::zip_equal(plan.sides(), stage)) {
    if (side.isLeft != isLeft)
      continue;
    for (auto [index, factor] : llvm::enumerate(side.factors)) {
      // Codes and scales may go on past K, to the end of a group or a block.
      Dim end = problem.quantization
                    ? min(firstK + plan.steps() * plan.depth, factor.columns * factor.span)
                    : endK;
      Value view = factor.view(kernel, place.batch, end);
      Value part =
          kernel.subview(tile, index * side.part, 0, {side.part, factor.columnsFor(plan.depth)});
      CopyOp::create(kernel, view, factor.viewCoordinates(kernel, row, factor.columnAt(k)), part,
                     ring);
    }
  }
}

/// Copies past the end of the depth fetch nothing, so the loop needs no tail.
Value MultistageKernel::multiply() {
  int ahead = plan.stages - 1;
  kernel.loop(0, ahead, [&](Dim step) {
    Values free = kernel.acquire(ring);
    copy(/*isLeft=*/true, free, step);
    copy(/*isLeft=*/false, free, step);
    kernel.commit(ring);
  });

  Multiplier multiplier(kernel, plan, place);
  int lastSlice = multiplier.sliceCount() - 1;
  Value zeros = kernel.fill(plan.accumulatorLayout(), kernel.getF32FloatAttr(0));
  auto carry = [](Value sums, ValueRange stage, ValueRange operands) {
    Values all{sums};
    llvm::append_range(all, stage);
    llvm::append_range(all, operands);
    return all;
  };
  Values first = kernel.wait(ring);
  Values state = carry(zeros, first, multiplier.load(first, firstK, 0));

  state = kernel.loop(0, plan.steps(), state, [&](Dim step, ValueRange carried) -> Values {
    Values stage = carried.slice(1, first.size()), operands = carried.drop_front(1 + first.size());
    Values free = kernel.acquire(ring);
    Dim k = firstK + step * plan.depth;
    Value running = multiplier.begin(carried[0]);
    for (int slice = 0; slice <= lastSlice; ++slice) {
      // The barrier comes before the last slice, so the next stage's first loads run under it.
      if (slice == lastSlice)
        stage = kernel.wait(ring);
      Values next = slice == lastSlice ? multiplier.load(stage, k + plan.depth, 0)
                                       : multiplier.load(stage, k, slice + 1);
      if (slice == 0)
        copy(/*isLeft=*/true, free, step + ahead);
      if (slice == lastSlice / 2) {
        copy(/*isLeft=*/false, free, step + ahead);
        kernel.commit(ring);
      }
      running = multiplier.multiply(operands, running, k, slice);
      operands = next;
    }
    return carry(multiplier.end(carried[0], running), stage, operands);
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
