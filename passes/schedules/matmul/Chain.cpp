// The kernel for a chain of two products. One ring feeds the first with A and its B, and another
// feeds the second with its B alone. With TMA a producer fills them, and blocks are persistent.
// With cp.async the warps copy for themselves.

#include "passes/schedules/FragmentEmitter.h"
#include "passes/schedules/matmul/ChainPlan.h"
#include "passes/schedules/matmul/Multiplier.h"
#include "passes/schedules/parts/Epilogue.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {
namespace {

class ChainKernel {
public:
  ChainKernel(KernelBuilder &kernel, const ChainPlan &plan)
      : kernel(kernel), plan(plan), problem(plan.problem), op(problem.op) {}

  void build();

private:
  Span rowsOf(const Dim &item) const {
    return Span::ofTile(item * plan.rows(), op.getM(), plan.rows());
  }
  bool copiesForItself() const { return plan.producerWarps == 0; }
  void fetchFirst(const Dim &chunk, const Dim &step);
  void fetchSecond(const Dim &piece);
  void openRows(const Span &rows) { ofA = plan.a().at({.m = rows}).open(kernel, firstRing); }
  void produce(const Span &rows);

  void consume(const Span &rows, const Dim &group, Value staging);
  Value multiplyFirst(const Dim &group, const Dim &chunk);
  Value multiplySecond(Value factor, const Dim &piece, Value sums);
  Value issue(const Layout &layout, int depth, Value left, Value right, Value sums);

  KernelBuilder &kernel;
  const ChainPlan &plan;
  const ChainProblem &problem;
  mutable graph::Product op;
  Ring firstRing, secondRing;
  Cursor ofA;
};

} // namespace

void ChainKernel::build() {
  kernel.requireFitsI32(op.getM());
  kernel.indices.usesReciprocals = problem.dividesRows();
  Dim items = ceilDiv(op.getM(), plan.rows());
  plan.launch(kernel,
              copiesForItself() ? items : min(items, KernelBuilder::smCount() * plan.blocksPerSm));
  int consumers = copiesForItself() ? 0 : plan.consumerWarps();
  firstRing = kernel.ring(plan.firstRing(), consumers);
  secondRing = kernel.ring(plan.secondRing(), consumers);

  auto forEachItem = [&](function_ref<void(const Span &)> body) {
    if (copiesForItself())
      return body(rowsOf(kernel.clusterIndex()));
    kernel.work(items, /*alternating=*/false, [&](Dim item) { body(rowsOf(item)); });
  };
  auto consumer = [&](Dim group) {
    Value staging = Epilogue::allocateStaging(kernel, plan.stagingBytes());
    forEachItem([&](const Span &rows) { consume(rows, group, staging); });
    Epilogue::drain(kernel, problem);
  };
  if (copiesForItself())
    return consumer(0);
  plan.specialize(kernel, consumer,
                  Producer{[&] { forEachItem([&](const Span &rows) { produce(rows); }); }});
}

//===----------------------------------------------------------------------===//
// Fetching
//===----------------------------------------------------------------------===//

void ChainKernel::fetchFirst(const Dim &chunk, const Dim &step) {
  Values stage = firstRing.acquire();
  ofA(0, step * plan.depth, stage[0]);
  Patch{{problem.firstB}, {}, chunk * plan.chunk}.open(kernel, firstRing)(0, step * plan.depth,
                                                                          stage[1]);
  firstRing.commit();
}

/// The pieces of the second B are its chunks, or else its tiles.
void ChainKernel::fetchSecond(const Dim &piece) {
  bool isChunk = plan.chunks() > 1;
  Cursor cursor =
      Patch{problem.bs, {}, isChunk ? 0 : piece * plan.columns}.open(kernel, secondRing);
  cursor(0, isChunk ? piece * plan.chunk : 0, secondRing.acquire()[0]);
  secondRing.commit();
}

void ChainKernel::produce(const Span &rows) {
  openRows(rows);
  kernel.loop(0, plan.chunks(), [&](Dim chunk) {
    kernel.loop(0, plan.steps(), [&](Dim step) { fetchFirst(chunk, step); });
    kernel.loop(0, plan.tiles(), [&](Dim tile) { fetchSecond(chunk + tile); });
  });
}

//===----------------------------------------------------------------------===//
// Multiplying
//===----------------------------------------------------------------------===//

void ChainKernel::consume(const Span &rows, const Dim &group, Value staging) {
  Span own = rows + group * plan.groupRows();
  auto makeFactor = [&](const Dim &chunk) {
    Span columns = Span::ofTile(chunk * plan.chunk, op.getDepth(), plan.chunk);
    return applyPrologue(kernel, op, {{}, own}, columns, multiplyFirst(group, chunk));
  };
  auto makeTile = [&](const Dim &tile, int spareRegisters, function_ref<Value()> multiply) {
    Epilogue epilogue(kernel, problem, plan.resultLayout(),
                      {{}, own, Span::ofTile(tile * plan.columns, op.getN(), plan.columns)});
    epilogue.prefetch(spareRegisters);
    epilogue.finish(multiply(), staging);
  };

  if (copiesForItself()) {
    openRows(rows);
    fetchSecond(0);
  }
  if (plan.chunks() == 1) {
    Value factor = makeFactor(0);
    return kernel.loop(0, plan.tiles(), [&](Dim tile) {
      makeTile(tile, plan.spareRegisters(), [&] { return multiplySecond(factor, tile, {}); });
    });
  }
  makeTile(0, plan.spareRegisters(), [&] {
    return kernel.loop(
        0, plan.chunks(), kernel.zeros(plan.resultLayout()),
        [&](Dim chunk, Value sums) { return multiplySecond(makeFactor(chunk), chunk, sums); });
  });
}

/// Each stage is given back once the product after it has been issued.
Value ChainKernel::multiplyFirst(const Dim &group, const Dim &chunk) {
  int ahead = plan.firstStages - 1;
  auto multiply = [&](const Dim &step, Value sums) {
    Values stage = firstRing.wait();
    if (copiesForItself())
      fetchFirst(chunk, step + ahead);
    Value left =
        kernel.subview(stage[0], group * plan.groupRows(), 0, {plan.groupRows(), plan.depth});
    return issue(plan.chunkLayout(), plan.depth, left, stage[1], sums);
  };
  if (copiesForItself())
    kernel.loop(0, ahead, [&](Dim step) { fetchFirst(chunk, step); });
  Value sums = kernel.loop(1, plan.steps(), multiply(0, {}), [&](Dim step, Value before) {
    if (!plan.mma.isAsynchronous)
      firstRing.release();
    Value after = multiply(step, before);
    plan.mma.await(kernel, {}, /*leaving=*/1);
    if (plan.mma.isAsynchronous)
      firstRing.release();
    return after;
  });
  sums = plan.mma.await(kernel, sums, /*leaving=*/0);
  firstRing.release();
  if (copiesForItself()) {
    // The copies past the end of the depth filled stages that nothing reads.
    firstRing.close();
    SkipOp::create(kernel, firstRing.value, kernel.indices.i32(ahead));
  }
  return sums;
}

Value ChainKernel::multiplySecond(Value factor, const Dim &piece, Value sums) {
  Value right = secondRing.wait()[0];
  if (copiesForItself())
    kernel.when(kernel.indices.isNonNegative(plan.chunks() * plan.tiles() - 2 - piece),
                [&] { fetchSecond(piece + 1); });
  sums = plan.mma.await(kernel, issue(plan.resultLayout(), plan.chunk, factor, right, sums),
                        /*leaving=*/0);
  secondRing.release();
  return sums;
}

/// `left` is a shared tile, or an accumulator, whose registers are in the order of a left operand.
Value ChainKernel::issue(const Layout &layout, int depth, Value left, Value right, Value sums) {
  if (!plan.mma.isAsynchronous)
    return multiplyInSlices(kernel, layout, depth, left, right, sums);
  if (isa<FragType>(left.getType()))
    left = asLeftOperand(kernel, left, layout, 0, depth);
  return plan.mma.issue(kernel, layout, {left, right}, sums);
}

//===----------------------------------------------------------------------===//
// Candidates
//===----------------------------------------------------------------------===//

static bool isChain(graph::OpKind op) {
  auto product = dyn_cast<graph::Product>(op.getOperation());
  return product && product.getChainAttr();
}

template <const MmaEngine &mma, CopyEngine engine>
static std::string whyIllegal(const Problem &given) {
  return ChainProblem(given, engine).whyIllegal(mma);
}

template <const Schedule &schedule, const MmaEngine &mma, CopyEngine engine>
static std::vector<Candidate> propose(const Problem &given) {
  auto problem = std::make_shared<const ChainProblem>(given, engine);
  std::vector<Candidate> candidates;
  auto add = [&](ChainPlan plan) {
    if (plan.fit())
      candidates.push_back(
          {.name = plan.name(),
           .cost = [problem, plan](int64_t m) { return plan.cost(m); },
           .build = [problem, plan](KernelBuilder &kernel) { ChainKernel(kernel, plan).build(); },
           .spareRegisters = plan.spareRegisters()});
  };
  bool hasProducer = engine == CopyEngine::Tma;
  for (auto [warpgroups, blocksPerSm] : {std::pair(1, 1), {1, 2}, {1, 3}, {2, 1}, {3, 1}}) {
    Roles roles{.groups = hasProducer ? warpgroups : 1,
                .warps = {warpsPerWarpgroup * (hasProducer ? 1 : warpgroups), 1},
                .blocksPerSm = blocksPerSm,
                .isPersistent = hasProducer};
    for (int chunk : {32, 64, 96, 128, 192, 256})
      for (int columns : {32, 64, 96, 128, 192, 256})
        for (int depth : {32, 64})
          add({roles, *problem, schedule.name, mma, chunk, columns, depth});
  }
  return candidates;
}

template <const Schedule &schedule, const MmaEngine &mma, CopyEngine engine>
static Schedule chainSchedule(StringRef name) {
  return {.name = name,
          .tier = engine == CopyEngine::Tma ? Tier::Native : Tier::Portable,
          .handles = isChain,
          .whyIllegal = whyIllegal<mma, engine>,
          .propose = propose<schedule, mma, engine>,
          .bucketLimitsOf = bucketLimitsOfProduct};
}

extern const Schedule wgmmaChain = chainSchedule<wgmmaChain, wgmma, CopyEngine::Tma>("chainwgmma");
extern const Schedule tmaChain = chainSchedule<tmaChain, mmaSync, CopyEngine::Tma>("chaintma");
extern const Schedule multistageChain =
    chainSchedule<multistageChain, mmaSync, CopyEngine::CpAsync>("chain");

} // namespace warpsmith::schedules
