// Warp-specialised attention, after FlashAttention-3: one thread feeds rings of Q, K and V by TMA,
// and groups of consumer warps attend to them, with wgmma where the target has that and with
// mma.sync elsewhere. Blocks are persistent, so the next tile arrives during an epilogue.

#include "passes/schedules/attention/OnlineSoftmax.h"
#include "passes/schedules/attention/WarpAttention.h"
#include "passes/schedules/matmul/Epilogue.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {
namespace {

class SpecializedAttention {
public:
  SpecializedAttention(KernelBuilder &kernel, const AttentionPlan &plan)
      : kernel(kernel), plan(plan), problem(plan.problem) {}

  void build();

private:
  Value makeRing(int stages, SmemType tile);
  Value queriesOf(Value stage, const Dim &group);
  void produce(const QueryTile &tile);
  void copy(const Matrix &matrix, const QueryTile &tile, const Dim &row, Value into, Value ring);

  void consume(const QueryTile &tile, const Dim &group);
  Value attendByWarps(const QueryTile &tile, Value queries);
  Value attendByWarpgroup(const QueryTile &tile, Value queries);
  Value issue(const Layout &layout, Value left, Value right, Value sums = {});
  Value issueOutput(Value output, Value weights);
  Value await(Value pending, Value ring);
  Value asOperand(Value weights);
  void turn(TurnAction action);
  void finishWithQueries();
  Value zeros() { return kernel.fill(plan.outputLayout(), kernel.getF32FloatAttr(0)); }

  KernelBuilder &kernel;
  const AttentionPlan &plan;
  const AttentionProblem &problem;
  Value queryRing, keyRing, valueRing;
  /// A consumer group's own, if the plan has them.
  Value sharedWeights, ownStaging;
};

} // namespace

void SpecializedAttention::build() {
  kernel.launch({.warps = plan.blockWarps(),
                 .grid = min(plan.tileCount(), plan.residentBlocks()),
                 .blocksPerSm = plan.blocksPerSm});
  SmemType queries = plan.queryTile();
  queryRing =
      makeRing(plan.queryStages,
               SmemType::get({plan.tile.row * queries.getPanelCount(), queries.getPanelWidth()},
                             queries.getElementType()));
  keyRing = makeRing(plan.stages, plan.keyTile());
  valueRing = makeRing(plan.stages, plan.valueTile());

  Role consumers{.groups = plan.groups, .warps = plan.groupWarps()};
  Role producer{.warps = plan.blockWarps() - plan.consumerWarps(),
                .registers = plan.producerRegisters(),
                .single = true};
  if (producer.registers)
    consumers.registers = plan.registersAvailable();
  auto forEachTile = [&](const Dim &count, function_ref<void(const QueryTile &)> body) {
    if (count != 0)
      kernel.work(count, /*alternating=*/false,
                  [&](Dim item) { body(QueryTile(kernel, plan, item)); });
  };
  // A tensor map cannot describe a K or V without rows, so then nothing is fetched.
  Dim attending = plan.tileCount() * problem.hasKeys();

  kernel.roles([&] {
    kernel.role(consumers, [&](Dim group) {
      if (plan.sharesWeights)
        sharedWeights = AllocOp::create(kernel, plan.weightTile(), nullptr);
      if (plan.staging == Staging::Own)
        ownStaging = AllocOp::create(
            kernel, SmemType::get({plan.stagingBytes() / 128, 128}, kernel.getI8Type()), nullptr);
      forEachTile(attending, [&](const QueryTile &tile) { consume(tile.shareOf(group), group); });
      forEachTile(plan.tileCount() - attending, [&](const QueryTile &tile) {
        Epilogue(kernel, problem, plan.outputLayout(), tile.shareOf(group).place).finish(zeros());
      });
      Epilogue::drain(kernel, problem);
    });
    kernel.role(producer, [&](Dim) {
      forEachTile(attending, [&](const QueryTile &tile) { produce(tile); });
    });
  });
}

Value SpecializedAttention::makeRing(int stages, SmemType tile) {
  return RingOp::create(kernel, kernel.getType<RingType>(CopyEngine::Tma, stages, tile),
                        kernel.getI32IntegerAttr(plan.consumerWarps()), false, nullptr, nullptr);
}

/// A stage holds the groups' queries one after another, so that a group can reuse its own.
Value SpecializedAttention::queriesOf(Value stage, const Dim &group) {
  Point whole = cast<SmemType>(stage.getType()).getShape();
  Point share{whole.row / plan.groups, whole.column};
  return kernel.reuse(kernel.subview(stage, group * share.row, 0, share), plan.queryTile());
}

//===----------------------------------------------------------------------===//
// The producer
//===----------------------------------------------------------------------===//

void SpecializedAttention::copy(const Matrix &matrix, const QueryTile &tile, const Dim &row,
                                Value into, Value ring) {
  Value map = matrix.tensorMap(kernel, cast<SmemType>(into.getType()));
  CopyOp::create(kernel, map, matrix.tensorCoordinates(kernel, tile.place.batch, row, 0), into,
                 ring);
}

/// In the order of use: a block's values are needed after the next block's keys.
void SpecializedAttention::produce(const QueryTile &tile) {
  auto fetch = [&](const Matrix &matrix, Value ring, const Dim &block) {
    copy(matrix, tile, tile.firstKeyOf(block), kernel.acquire(ring)[0], ring);
    kernel.commit(ring);
  };
  fetch(problem.k, keyRing, 0);
  Value stage = kernel.acquire(queryRing)[0];
  for (int group = 0; group < plan.groups; ++group)
    copy(problem.q, tile, tile.shareOf(group).place.m.first, queriesOf(stage, group), queryRing);
  kernel.commit(queryRing);
  kernel.loop(1, tile.blocks, [&](Dim block) {
    fetch(problem.k, keyRing, block);
    fetch(problem.v, valueRing, block - 1);
  });
  fetch(problem.v, valueRing, tile.blocks - 1);
}

//===----------------------------------------------------------------------===//
// The consumers
//===----------------------------------------------------------------------===//

void SpecializedAttention::consume(const QueryTile &tile, const Dim &group) {
  Value queries = queriesOf(kernel.wait(queryRing)[0], group);
  Value output = plan.style == AttentionStyle::Wgmma ? attendByWarpgroup(tile, queries)
                                                     : attendByWarps(tile, queries);
  Value staging = plan.staging == Staging::Queries   ? queries
                  : plan.staging == Staging::Weights ? sharedWeights
                                                     : ownStaging;
  Epilogue(kernel, problem, plan.outputLayout(), tile.place).finish(output, staging);
  if (plan.staging == Staging::Queries) {
    Epilogue::drain(kernel, problem);
    kernel.release(queryRing);
  }
}

void SpecializedAttention::finishWithQueries() {
  if (plan.staging != Staging::Queries)
    kernel.release(queryRing);
}

Value SpecializedAttention::attendByWarps(const QueryTile &tile, Value queries) {
  OnlineSoftmax softmax(kernel, plan, tile);
  WarpAttention products(kernel, plan, queries);
  OnlineSoftmax::State start = softmax.start(plan.scoreLayout());
  Values state{start.max, start.sum, zeros()};
  state = kernel.loop(0, tile.blocks, state, [&](Dim block, ValueRange before) -> Values {
    Value keys = kernel.wait(keyRing)[0];
    auto multiply = [&] { return products.score(keys); };
    OnlineSoftmax::Step step = softmax.step({before[0], before[1]}, multiply(), block, multiply,
                                            [&] { return before[2]; });
    kernel.release(keyRing);
    Value output = products.accumulate(step.output, step.weights, kernel.wait(valueRing)[0]);
    kernel.release(valueRing);
    return {step.state.max, step.state.sum, output};
  });
  finishWithQueries();
  return softmax.normalized(state[2], softmax.totalOf(state[1]));
}

/// A block's softmax runs while the block before it is multiplied by its values.
Value SpecializedAttention::attendByWarpgroup(const QueryTile &tile, Value queries) {
  OnlineSoftmax softmax(kernel, plan, tile);
  WarpAttention byWarps(kernel, plan, queries);
  auto waitForKeysAfter = [&](const Dim &block, Value keys) {
    return kernel.choose(
        kernel.indices.isNonNegative(tile.blocks - block - 2), [&] { return kernel.wait(keyRing); },
        [&] { return Values{keys}; })[0];
  };
  auto carry = [&](const OnlineSoftmax::Step &step, Value keys) {
    Values carried{step.state.max, step.state.sum, step.output, keys};
    if (Value weights = asOperand(step.weights); !sharedWeights)
      carried.push_back(weights);
    return carried;
  };
  auto weightsIn = [&](ValueRange carried) { return sharedWeights ? sharedWeights : carried[4]; };

  Value firstKeys = kernel.wait(keyRing)[0];
  Value firstScores = issue(plan.scoreLayout(), queries, firstKeys);
  if (plan.staging == Staging::Weights)
    Epilogue::drain(kernel, problem);
  OnlineSoftmax::Step first = softmax.firstStep(await(firstScores, keyRing));
  Values state = carry(first, waitForKeysAfter(0, firstKeys));

  state = kernel.loop(1, tile.blocks, state, [&](Dim block, ValueRange before) {
    Value keys = before[3], nextKeys;
    turn(TurnAction::Take);
    Value scores = issue(plan.scoreLayout(), queries, keys);
    Value output = issueOutput(before[2], weightsIn(before));
    turn(TurnAction::Pass);

    scores = AwaitOp::create(kernel, scores, /*leaving=*/1).getResult(0);
    if (!plan.isLazy)
      kernel.release(keyRing);
    // One warp cannot issue a wgmma, so a lazy step starts over with mma.sync.
    auto multiplyAgain = [&] { return byWarps.score(keys); };
    // With no branch between them, ptxas would wait for the output before the exponentials.
    auto awaitOutput = [&] {
      nextKeys = waitForKeysAfter(block, keys);
      return await(output, valueRing);
    };
    OnlineSoftmax::Step step =
        softmax.step({before[0], before[1]}, scores, block, multiplyAgain, awaitOutput);
    if (plan.isLazy)
      kernel.release(keyRing);
    return carry(step, nextKeys);
  });
  finishWithQueries();

  Value output = issueOutput(state[2], weightsIn(state)), totals = softmax.totalOf(state[1]);
  return softmax.normalized(await(output, valueRing), totals);
}

Value SpecializedAttention::issue(const Layout &layout, Value left, Value right, Value sums) {
  Type pending = kernel.getType<PendingType>(FragType::get(kernel.getF32Type(), layout));
  return MmaOp::create(kernel, pending, left, right, sums);
}

Value SpecializedAttention::issueOutput(Value output, Value weights) {
  Value values = TransposeOp::create(kernel, kernel.wait(valueRing)[0]);
  return issue(plan.outputLayout(), weights, values, output);
}

/// Waits for the latest product, and gives back the stage of `ring` that it read.
Value SpecializedAttention::await(Value pending, Value ring) {
  Value done = AwaitOp::create(kernel, pending, /*leaving=*/0).getResult(0);
  kernel.release(ring);
  return done;
}

/// An accumulator's registers are already in the order of a left operand.
Value SpecializedAttention::asOperand(Value weights) {
  if (sharedWeights) {
    StoreOp::create(kernel, weights, sharedWeights);
    PublishOp::create(kernel);
    return sharedWeights;
  }
  Layout operand = leftOperandLayout(plan.outputLayout(), plan.tile.column, /*perRegister=*/2);
  return SliceOp::create(kernel, FragType::get(problem.op.getFactorType(), operand), weights, 0, 0);
}

/// Groups issue their products in turn, so that one's softmax runs under another's products.
void SpecializedAttention::turn(TurnAction action) {
  if (plan.groups > 1)
    TurnOp::create(kernel, action);
}

//===----------------------------------------------------------------------===//
// Candidates
//===----------------------------------------------------------------------===//

static std::vector<Candidate> candidatesOf(const Problem &given,
                                           ArrayRef<AttentionConfig> configs) {
  return asCandidates(std::make_shared<const AttentionProblem>(given), configs,
                      [](KernelBuilder &kernel, const AttentionPlan &plan) {
                        SpecializedAttention(kernel, plan).build();
                      });
}

static std::vector<Candidate> proposeWgmma(const Problem &given) {
  SmallVector<AttentionConfig, 0> configs;
  for (int keys = 32; keys <= 208; keys += 16) {
    auto add = [&](int groups, int blocksPerSm, bool sharesWeights = false) {
      configs.push_back({.style = AttentionStyle::Wgmma,
                         .tile = {64 * groups, keys},
                         .groups = groups,
                         .sharesWeights = sharesWeights,
                         .blocksPerSm = blocksPerSm});
    };
    for (int blocksPerSm : {1, 2, 3})
      add(/*groups=*/1, blocksPerSm);
    for (int groups : {2, 3})
      add(groups, /*blocksPerSm=*/1);
    // Three groups are short of registers, so their weights may wait in shared memory.
    add(/*groups=*/3, /*blocksPerSm=*/1, /*sharesWeights=*/true);
  }
  return candidatesOf(given, configs);
}

static std::vector<Candidate> proposeTma(const Problem &given) {
  SmallVector<AttentionConfig, 0> configs;
  for (auto [rows, warps] : {std::pair(64, 4), {128, 4}, {128, 8}, {256, 8}})
    for (int keys : {32, 64, 96, 128})
      for (int blocksPerSm = 1; blocksPerSm * warps <= 8; ++blocksPerSm)
        configs.push_back({.style = AttentionStyle::Tma,
                           .tile = {rows, keys},
                           .warps = {warps, 1},
                           .blocksPerSm = blocksPerSm});
  return candidatesOf(given, configs);
}

static std::string whyNotWgmma(const Problem &given) {
  if (!given.target.has(Feature::Wgmma))
    return whyLacks(given.target, Feature::Wgmma);
  return AttentionProblem(given).whyNotTma();
}

extern const Schedule wgmmaAttention{
    .name = "flashwgmma",
    .tier = Tier::Native,
    .handles = isAttention,
    .whyIllegal = whyNotWgmma,
    .propose = proposeWgmma,
};

extern const Schedule tmaAttention{
    .name = "flashtma",
    .tier = Tier::Native,
    .handles = isAttention,
    .whyIllegal = [](const Problem &problem) { return AttentionProblem(problem).whyNotTma(); },
    .propose = proposeTma,
};

} // namespace warpsmith::schedules
