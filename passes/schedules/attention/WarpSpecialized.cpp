// Warp-specialised attention, after FlashAttention-3: one thread feeds rings of Q, K and V by TMA,
// and groups of consumer warps attend to them, with tcgen05, wgmma or mma.sync. Blocks are
// persistent, so the next tile arrives during an epilogue.

#include "passes/schedules/attention/OnlineSoftmax.h"
#include "passes/schedules/attention/TensorMemoryAttention.h"
#include "passes/schedules/attention/WarpAttention.h"
#include "passes/schedules/parts/Epilogue.h"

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
  Value queriesOf(Value stage, const Dim &group);
  void produce(const QueryTile &tile);

  void consume(const QueryTile &tile, const Dim &group);
  Values attendByWarps(const QueryTile &tile, Value queries);
  Values attendByWarpgroup(const QueryTile &tile, Value queries);
  Value await(Value issued, Ring ring);
  Value asOperand(Value probabilities);
  void turn(TurnAction action);
  void finishWithQueries();

  KernelBuilder &kernel;
  const AttentionPlan &plan;
  const AttentionProblem &problem;
  Ring queryRing, keyRing, valueRing;
  std::optional<TensorMemoryAttention> inTensorMemory;
  /// A consumer group's own, if the plan has them.
  Value sharedProbabilities, ownStaging;
};

} // namespace

void SpecializedAttention::build() {
  plan.launch(kernel, min(plan.tileCount(), plan.residentBlocks()));
  auto makeRing = [&](int stages, SmemType tile) {
    return kernel.ring(kernel.getType<RingType>(problem.sources.engine, stages, tile),
                       plan.mma.usesTensorMemory ? plan.groups : plan.consumerWarps());
  };
  SmemType queries = plan.queryTile();
  queryRing =
      makeRing(plan.queryStages,
               SmemType::get({plan.tile.row * queries.getPanelCount(), queries.getPanelWidth()},
                             queries.getElementType()));
  keyRing = makeRing(plan.stages, plan.keyTile());
  valueRing = makeRing(plan.stages, plan.valueTile());
  if (plan.mma.usesTensorMemory)
    inTensorMemory.emplace(kernel, plan);

  auto forEachTile = [&](const Dim &count, function_ref<void(const QueryTile &)> body) {
    if (count != 0)
      kernel.work(count, /*alternating=*/false,
                  [&](Dim item) { body(QueryTile(kernel, plan, item)); });
  };
  // A tensor map cannot describe a K or V without rows, so then nothing is fetched.
  Dim attending = plan.tileCount() * problem.hasKeys();

  auto consumer = [&](Dim group) {
    if (plan.sharesProbabilities)
      sharedProbabilities = kernel.alloc(plan.probabilityTile());
    if (plan.staging == Staging::Own)
      ownStaging = Epilogue::allocateStaging(kernel, plan.stagingBytes());
    forEachTile(attending, [&](const QueryTile &tile) { consume(tile.shareOf(group), group); });
    forEachTile(plan.tileCount() - attending, [&](const QueryTile &tile) {
      Epilogue(kernel, problem, plan.outputLayout(), tile.shareOf(group).place)
          .finish(OnlineSoftmax::finishWithoutKeys(kernel, plan));
    });
    Epilogue::drain(kernel, problem);
  };
  auto issuer = [&](Dim group) {
    forEachTile(attending, [&](const QueryTile &tile) {
      inTensorMemory->issue(tile, queriesOf(queryRing.wait()[0], group), queryRing, keyRing,
                            valueRing);
    });
  };
  Producer producer{[&] { forEachTile(attending, [&](const QueryTile &tile) { produce(tile); }); }};
  plan.specialize(kernel, consumer, producer,
                  inTensorMemory ? function_ref<void(Dim)>(issuer) : nullptr);
}

/// A stage holds the groups' queries one after another, so that a group can reuse its own.
Value SpecializedAttention::queriesOf(Value stage, const Dim &group) {
  Point whole = cast<SmemType>(stage.getType()).getShape();
  Point share{whole.row / plan.groups, whole.column};
  return kernel.reuse(kernel.subview(stage, group * share.row, 0, share), plan.queryTile());
}

/// Fetches tiles in the order of use: a block's values are needed after the next block's keys.
void SpecializedAttention::produce(const QueryTile &tile) {
  Cursor queries = Patch{{problem.q}, tile.place.batch, tile.place.m.first}.open(kernel, queryRing);
  Cursor keys = Patch{{problem.k}, tile.place.batch}.open(kernel, keyRing);
  Cursor values = Patch{{problem.v}, tile.place.batch}.open(kernel, valueRing);
  auto fetch = [&](const Cursor &cursor, Ring ring, const Dim &block) {
    cursor(tile.firstKeyOf(block), 0, ring.acquire()[0]);
    ring.commit();
  };
  fetch(keys, keyRing, 0);
  Value stage = queryRing.acquire()[0];
  for (int group = 0; group < plan.groups; ++group)
    queries(group * plan.groupRows(), 0, queriesOf(stage, group));
  queryRing.commit();
  kernel.loop(1, tile.blocks, [&](Dim block) {
    fetch(keys, keyRing, block);
    fetch(values, valueRing, block - 1);
  });
  fetch(values, valueRing, tile.blocks - 1);
}

void SpecializedAttention::consume(const QueryTile &tile, const Dim &group) {
  if (inTensorMemory)
    return inTensorMemory->attend(tile, ownStaging);
  Value queries = queriesOf(queryRing.wait()[0], group);
  Values arguments =
      plan.overlapsSoftmax() ? attendByWarpgroup(tile, queries) : attendByWarps(tile, queries);
  Value staging = plan.staging == Staging::Queries         ? queries
                  : plan.staging == Staging::Probabilities ? sharedProbabilities
                                                           : ownStaging;
  Epilogue(kernel, problem, plan.outputLayout(), tile.place).finish(arguments, staging);
  if (plan.staging == Staging::Queries) {
    Epilogue::drain(kernel, problem);
    queryRing.release();
  }
}

void SpecializedAttention::finishWithQueries() {
  if (plan.staging != Staging::Queries)
    queryRing.release();
}

Values SpecializedAttention::attendByWarps(const QueryTile &tile, Value queries) {
  OnlineSoftmax softmax(kernel, plan, tile);
  WarpAttention products(kernel, plan, queries);
  Partial start = softmax.beforeSteps();
  Partial result = kernel.loop(0, tile.blocks, start, [&](Dim block, const Partial &before) {
    Value keys = keyRing.wait()[0];
    auto multiply = [&] { return products.score(keys); };
    OnlineSoftmax::Step step = softmax.step(before, multiply(), block, multiply);
    keyRing.release();
    Value output = products.accumulate(step.output, step.probabilities, valueRing.wait()[0]);
    valueRing.release();
    return step.with(output);
  });
  finishWithQueries();
  return softmax.finish({result.max, softmax.totalOf(result.sum), result.output});
}

/// A block's softmax runs while the block before it is multiplied by its values.
Values SpecializedAttention::attendByWarpgroup(const QueryTile &tile, Value queries) {
  OnlineSoftmax softmax(kernel, plan, tile);
  WarpAttention byWarps(kernel, plan, queries);
  /// The output still lacks the last block's probabilities. The keys are the next block's.
  struct State : Partial {
    Value keys, probabilities;

    auto fields() { return std::tie(max, sum, output, wariness, keys, probabilities); }
  };
  auto stateAfter = [&](const OnlineSoftmax::Step &step, Value keys) {
    return State{step.with(step.output), keys, asOperand(step.probabilities)};
  };
  auto waitForKeysAfter = [&](const Dim &block, Value keys) {
    return kernel.choose(
        kernel.indices.isNonNegative(tile.blocks - block - 2), [&] { return keyRing.wait()[0]; },
        [&] { return keys; });
  };
  auto issueScores = [&](Value keys) {
    return plan.mma.issue(kernel, plan.scoreLayout(), {queries, keys}, {});
  };
  auto issueOutput = [&](const State &state) {
    Value left = sharedProbabilities ? sharedProbabilities : state.probabilities;
    Value values = TransposeOp::create(kernel, valueRing.wait()[0]);
    return plan.mma.issue(kernel, plan.outputLayout(), {left, values}, state.output);
  };

  Value firstKeys = keyRing.wait()[0], firstScores = issueScores(firstKeys);
  if (plan.staging == Staging::Probabilities)
    Epilogue::drain(kernel, problem);
  OnlineSoftmax::Step first = softmax.firstStep(await(firstScores, keyRing));
  State state = stateAfter(first, waitForKeysAfter(0, firstKeys));

  state = kernel.loop(1, tile.blocks, state, [&](Dim block, const State &before) {
    turn(TurnAction::Take);
    Value scores = issueScores(before.keys), output = issueOutput(before), nextKeys;
    turn(TurnAction::Pass);

    scores = plan.mma.await(kernel, scores, /*leaving=*/1);
    if (!plan.isLazy)
      keyRing.release();
    // One warp cannot issue a wgmma, so a lazy step starts over with mma.sync.
    auto multiplyAgain = [&] { return byWarps.score(before.keys); };
    // With no branch between them, ptxas would wait for the output before the exponentials.
    auto awaitOutput = [&] {
      nextKeys = waitForKeysAfter(block, before.keys);
      return await(output, valueRing);
    };
    OnlineSoftmax::Step step = softmax.step(before, scores, block, multiplyAgain, awaitOutput);
    if (plan.isLazy)
      keyRing.release();
    return stateAfter(step, nextKeys);
  });
  finishWithQueries();

  Value output = issueOutput(state), totals = softmax.totalOf(state.sum);
  return softmax.finish({state.max, totals, await(output, valueRing)});
}

/// Waits for the latest product, and gives back the stage of `ring` that it read.
Value SpecializedAttention::await(Value issued, Ring ring) {
  Value done = plan.mma.await(kernel, issued, /*leaving=*/0);
  ring.release();
  return done;
}

/// Null if the probabilities go through shared memory instead.
Value SpecializedAttention::asOperand(Value probabilities) {
  if (sharedProbabilities) {
    StoreOp::create(kernel, probabilities, sharedProbabilities);
    PublishOp::create(kernel);
    return {};
  }
  return asLeftOperand(kernel, probabilities, plan.outputLayout(), 0, plan.tile.column);
}

/// Groups issue their products in turn, so that one's softmax runs under another's products.
void SpecializedAttention::turn(TurnAction action) {
  if (plan.groups > 1)
    TurnOp::create(kernel, action);
}

//===----------------------------------------------------------------------===//
// Candidates
//===----------------------------------------------------------------------===//

static void build(KernelBuilder &kernel, const AttentionPlan &plan) {
  SpecializedAttention(kernel, plan).build();
}

static std::vector<Candidate> proposeTcgen05(const Problem &given) {
  auto problem = std::make_shared<const AttentionProblem>(given, CopyEngine::Tma);
  SmallVector<AttentionPlan, 0> plans;
  for (int groups : {1, 2}) {
    for (int keys : {32, 64, 128}) {
      AttentionPlan plan{{"flashtcgen05", tcgen05, {128 * groups, keys}, /*mostStages=*/4},
                         {.groups = groups, .isPersistent = true, .producerRegisters = 72},
                         *problem};
      // The widths of its tiles are settled only once it is fitted.
      if (AttentionPlan fitted = plan; fitted.fit() && TensorMemoryAttention::fits(fitted))
        plans.push_back(plan);
    }
  }
  return asCandidates(problem, plans, build);
}

static std::vector<Candidate> proposeWgmma(const Problem &given) {
  auto problem = std::make_shared<const AttentionProblem>(given, CopyEngine::Tma);
  SmallVector<AttentionPlan, 0> plans;
  for (int keys = 32; keys <= 208; keys += 16) {
    auto add = [&](int groups, int blocksPerSm) {
      Roles roles{.groups = groups, .blocksPerSm = blocksPerSm, .isPersistent = true};
      plans.push_back({{"flashwgmma", wgmma, {64 * groups, keys}}, roles, *problem});
    };
    // On short causal sequences the cost model favours these, and they are a tenth slower.
    bool isTooShort = keys < 64 && problem->diagonals && problem->op.getDepth() >= 128;
    if (!isTooShort)
      for (int blocksPerSm : {1, 2, 3})
        add(/*groups=*/1, blocksPerSm);
    for (int groups : {2, 3})
      add(groups, /*blocksPerSm=*/1);
    // Three groups are short of registers, so their probabilities may wait in shared memory.
    add(/*groups=*/3, /*blocksPerSm=*/1);
    plans.back().sharesProbabilities = true;
  }
  return asCandidates(problem, plans, build);
}

static std::vector<Candidate> proposeTma(const Problem &given) {
  auto problem = std::make_shared<const AttentionProblem>(given, CopyEngine::Tma);
  SmallVector<AttentionPlan, 0> plans;
  for (auto [rows, warps] : {std::pair(64, 4), {128, 4}, {128, 8}, {256, 8}})
    for (int keys : {32, 64, 96, 128})
      for (int blocksPerSm = 1; blocksPerSm * warps <= 8; ++blocksPerSm)
        plans.push_back({{"flashtma", mmaSync, {rows, keys}},
                         {.warps = {warps, 1}, .blocksPerSm = blocksPerSm, .isPersistent = true},
                         *problem});
  return asCandidates(problem, plans, build);
}

template <const MmaEngine &mma>
static std::string whyIllegal(const Problem &given) {
  AttentionProblem problem(given, CopyEngine::Tma);
  for (const std::string &why : {mma.whyIllegal(given.target, {}), problem.sources.whyIllegal})
    if (!why.empty())
      return why;
  if (problem.elementBytes() != 2)
    return "its factors are not f16 or bf16";
  return problem.hasKeys() == 0 ? "there are no keys" : "";
}

extern const Schedule tcgen05Attention{
    .name = "flashtcgen05",
    .tier = Tier::Native,
    .handles = isAttention,
    .whyIllegal = whyIllegal<tcgen05>,
    .propose = proposeTcgen05,
};

extern const Schedule wgmmaAttention{
    .name = "flashwgmma",
    .tier = Tier::Native,
    .handles = isAttention,
    .whyIllegal = whyIllegal<wgmma>,
    .propose = proposeWgmma,
};

extern const Schedule tmaAttention{
    .name = "flashtma",
    .tier = Tier::Native,
    .handles = isAttention,
    .whyIllegal = whyIllegal<mmaSync>,
    .propose = proposeTma,
};

} // namespace warpsmith::schedules
