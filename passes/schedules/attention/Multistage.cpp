// Attention for every target, after FlashAttention-2: all warps copy K and V with cp.async, by
// turns through one ring, and multiply with mma.sync.
//
// It also decodes. The queries of heads that share their keys are packed into one tile, warps can
// divide a block's keys where there are too few rows to go round, and blocks can divide the rest.

#include "dialects/tile/Phases.h"
#include "passes/schedules/attention/SplitKeys.h"
#include "passes/schedules/attention/WarpAttention.h"
#include "passes/schedules/matmul/Epilogue.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {
namespace {

class MultistageAttention {
public:
  MultistageAttention(KernelBuilder &kernel, const AttentionPlan &plan)
      : kernel(kernel), plan(plan), problem(plan.problem) {}

  void build();

private:
  Dim clustersPerTile() const;
  void attendToPart(QueryTile tile, const Dim &item, const Dim &part);
  void fetch(const QueryTile &tile, const Dim &block, int ahead);
  Value loadQueries(const TilePlace &place);
  Values attend(const QueryTile &tile, OnlineSoftmax &softmax);
  void store(const TilePlace &place, Value output);

  KernelBuilder &kernel;
  const AttentionPlan &plan;
  const AttentionProblem &problem;
  Value ring;
};

} // namespace

Dim MultistageAttention::clustersPerTile() const {
  Dim splits = plan.splits();
  if (plan.isPhased)
    return byPhase(splits, min(splits - 1, 1) * SplitKeys::pieceCount(plan));
  return plan.cluster > 1 ? 1 : splits;
}

void MultistageAttention::build() {
  Indices &indices = kernel.indices;
  Dim perTile = clustersPerTile();
  kernel.launch({.warps = plan.blockWarps(),
                 .grid = plan.tileCount() * perTile,
                 .cluster = plan.cluster,
                 .blocksPerSm = plan.blocksPerSm});
  ring = RingOp::create(
      kernel, kernel.getType<RingType>(CopyEngine::CpAsync, plan.stages, plan.largerTile()),
      nullptr, false, nullptr, nullptr);

  Dim cluster = kernel.clusterIndex();
  Dim item = indices.let(floorDiv(cluster, perTile), plan.tileCount());
  Dim part = plan.cluster > 1 ? kernel.rank() : indices.let(cluster - item * perTile, perTile);
  QueryTile tile(kernel, plan, item);
  if (!plan.isPhased)
    return attendToPart(tile, item, part);
  Dim phase = Dim::symbol(phaseSymbol);
  kernel.when(indices.isNonNegative(-phase), [&] { attendToPart(tile, item, part); });
  kernel.when(indices.isNonNegative(phase - 1),
              [&] { SplitKeys(kernel, plan, tile, item).finishPiece(part); });
}

void MultistageAttention::attendToPart(QueryTile tile, const Dim &item, const Dim &part) {
  Dim splits = plan.splits();
  if (plan.splitsKeys)
    tile.keepPart(part, splits);

  OnlineSoftmax softmax(kernel, plan, tile);
  Values result = attend(tile, softmax);
  SplitKeys::Partial own{{result[0], softmax.totalOf(result[1])}, result[2]};
  auto finishAlone = [&] { store(tile.place, softmax.normalized(own.output, own.state.sum)); };
  if (!plan.splitsKeys)
    return finishAlone();
  SplitKeys split(kernel, plan, tile, item);
  if (plan.cluster > 1)
    return split.finishInCluster(own, part, ring);
  kernel.when(kernel.indices.isNonNegative(1 - splits), finishAlone);
  kernel.when(kernel.indices.isNonNegative(splits - 2), [&] {
    split.writePartial(own, part);
    if (!plan.isPhased)
      split.finishByTicket();
  });
}

/// Starts the copy that comes `ahead` after that of the keys of `block`. What lies past the last
/// key that matters reads as zero, so the loop needs no tail and never sees a stale NaN.
void MultistageAttention::fetch(const QueryTile &tile, const Dim &block, int ahead) {
  bool isKeys = ahead % 2 == 0;
  Matrix matrix = isKeys ? problem.k : problem.v;
  matrix.rows = tile.endKey;
  Value free = kernel.reuse(kernel.acquire(ring)[0], isKeys ? plan.keyTile() : plan.valueTile());
  Value view = matrix.view(kernel, tile.place.batch, matrix.columns);
  CopyOp::create(kernel, view,
                 matrix.viewCoordinates(kernel, tile.firstKeyOf(block + ahead / 2), 0), free, ring);
  kernel.commit(ring);
}

/// Packed rows have no one pitch, so they are gathered.
Value MultistageAttention::loadQueries(const TilePlace &place) {
  SmemType type = plan.queryTile();
  int widest = 16 / problem.elementBytes();
  Layout layout =
      rowMajorLayout(type.getShape(), widest, type.getColumns() / widest, plan.groupWarps());
  Span depth = Span::ofTile(0, problem.op.getDepth(), type.getColumns());
  Placement placement = TilePlace{place.batch, place.m, depth, place.packed}.placement(layout);
  ArrayRef<Dim> at = placement.coordinates;
  Dim offset = problem.q.offset.substituteCoordinates(at) +
               at.drop_back().back() * problem.q.pitch + at.back();

  int vector = std::gcd<int>(widest, problem.op.getDepth());
  Value elements = kernel.gather(problem.q.memory, layout, vector, {}, [&](ValueRange) {
    return Place{kernel.indices.narrowest(offset),
                 kernel.both(placement.isInside(kernel, Axis::Row),
                             placement.isInside(kernel, Axis::Column))};
  });
  if (problem.queryScale() != 1)
    elements = kernel.map(layout, elements, [&](ValueRange x) {
      FloatAttr scale = kernel.getF32FloatAttr(float(problem.queryScale()));
      return arith::MulFOp::create(kernel, x[0], arith::ConstantOp::create(kernel, scale));
    });
  Value queries = AllocOp::create(kernel, type, nullptr);
  StoreOp::create(kernel, elements, queries);
  kernel.sync(SyncScope::Group);
  return queries;
}

/// The rows' maxima, their sums, and the output before it is normalised.
Values MultistageAttention::attend(const QueryTile &tile, OnlineSoftmax &softmax) {
  int ahead = plan.stages - 1;
  for (int copy = 0; copy < ahead; ++copy)
    fetch(tile, 0, copy);
  WarpAttention products(kernel, plan, loadQueries(tile.place));
  Value sharedWeights =
      plan.sharesWeights ? AllocOp::create(kernel, plan.weightTile(), nullptr) : Value();

  OnlineSoftmax::State start = softmax.start(plan.scoreLayout());
  Values state{start.max, start.sum, kernel.fill(plan.outputLayout(), kernel.getF32FloatAttr(0))};
  state = kernel.loop(0, tile.blocks, state, [&](Dim block, ValueRange before) -> Values {
    Value keys = kernel.reuse(kernel.wait(ring)[0], plan.keyTile());
    fetch(tile, block, ahead);
    auto multiply = [&] { return products.score(keys); };
    OnlineSoftmax::Step step = softmax.step({before[0], before[1]}, multiply(), block, multiply,
                                            [&] { return before[2]; });
    Value weights = step.weights;
    // The ring's two barriers keep this store apart from the loads on either side of it.
    if (sharedWeights)
      StoreOp::create(kernel, std::exchange(weights, sharedWeights), sharedWeights);

    Value values = kernel.reuse(kernel.wait(ring)[0], plan.valueTile());
    fetch(tile, block, ahead + 1);
    return {step.state.max, step.state.sum, products.accumulate(step.output, weights, values)};
  });
  CloseOp::create(kernel, ring);
  return state;
}

void MultistageAttention::store(const TilePlace &place, Value output) {
  Results results = problem;
  results.storesWithTma &= place.packed == 1;
  bool stages = plan.stagingBytes() <= cast<RingType>(ring.getType()).getBytes();
  Epilogue(kernel, results, plan.outputLayout(), place).finish(output, stages ? ring : Value());
  Epilogue::drain(kernel, results);
}

//===----------------------------------------------------------------------===//
// Candidates
//===----------------------------------------------------------------------===//

static std::vector<Candidate> propose(const Problem &given) {
  auto problem = std::make_shared<const AttentionProblem>(given);
  struct Rows {
    int count;
    Point warps;
  };
  SmallVector<AttentionConfig, 0> configs;
  SmallVector<Rows> choices{{16, {1, 4}},  {32, {2, 2}},  {64, {4, 1}}, {64, {4, 2}},
                            {128, {4, 1}}, {128, {8, 1}}, {256, {8, 1}}};
  // Nothing larger fits the widest f32 heads in a small card's shared memory.
  if (problem->elementBytes() == 4)
    choices.push_back({16, {1, 2}});
  for (auto [rows, warps] : choices) {
    for (int keys : {16, 32, 48, 64, 80, 96, 112, 128}) {
      for (int blocksPerSm : {1, 2, 3, 4}) {
        // tf32 operands are not laid out as accumulators are.
        AttentionConfig config{.style = AttentionStyle::Multistage,
                               .tile = {rows, keys},
                               .warps = warps,
                               .sharesWeights = warps.column > 1 || problem->elementBytes() == 4,
                               .blocksPerSm = blocksPerSm};
        configs.push_back(config);
        config.splitsKeys = true;
        if (rows <= 64)
          configs.push_back(config);
        // A second phase is cheap only if it can start under the first.
        if (rows <= 32 && given.target.has(Feature::GridDependency)) {
          configs.push_back(config);
          configs.back().isPhased = true;
        }
        if (rows <= 32 && given.target.has(Feature::Clusters))
          for (config.cluster = 2; config.cluster <= 8; config.cluster *= 2)
            configs.push_back(config);
      }
    }
  }
  return asCandidates(problem, configs, [](KernelBuilder &kernel, const AttentionPlan &plan) {
    MultistageAttention(kernel, plan).build();
  });
}

extern const Schedule multistageAttention{
    .name = "flash",
    .tier = Tier::Portable,
    .handles = isAttention,
    .whyIllegal = [](const Problem &) { return std::string(); },
    .propose = propose,
};

} // namespace warpsmith::schedules
