// Attention for every target, after FlashAttention-2: all warps copy K and V with cp.async, by
// turns through one ring, and multiply with mma.sync.
//
// It also decodes. The queries of heads that share their keys are packed into one tile, warps can
// divide a block's keys where there are too few rows to go round, and blocks can divide the rest.

#include "dialects/tile/Phases.h"
#include "passes/schedules/attention/PagedRows.h"
#include "passes/schedules/attention/SplitKeys.h"
#include "passes/schedules/attention/WarpAttention.h"
#include "passes/schedules/parts/Epilogue.h"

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
  Value loadQueries(const TilePlace &place);
  Partial attend(const QueryTile &tile, OnlineSoftmax &softmax);
  void store(const TilePlace &place, ValueRange arguments);

  KernelBuilder &kernel;
  const AttentionPlan &plan;
  const AttentionProblem &problem;
  Ring ring;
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
  plan.launch(kernel, plan.tileCount() * perTile, plan.cluster);
  ring =
      kernel.ring(kernel.getType<RingType>(problem.sources.engine, plan.stages, plan.largerTile()));

  Dim cluster = kernel.clusterIndex();
  Dim item = indices.let(floorDiv(cluster, perTile), plan.tileCount());
  Dim part = plan.cluster > 1 ? kernel.rank() : indices.let(cluster - item * perTile, perTile);
  QueryTile tile(kernel, plan, item);
  if (tile.sequence)
    LeaveOp::create(kernel, indices.isNonNegative(tile.place.m.first - tile.place.m.extent));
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
  Partial own = attend(tile, softmax);
  own.sum = softmax.totalOf(own.sum);
  auto finishAlone = [&] { store(tile.place, softmax.finish(own)); };
  if (!plan.splitsKeys)
    return finishAlone();
  SplitKeys split(kernel, plan, tile, item);
  if (plan.cluster > 1)
    return split.finishInCluster(own, part, ring.value);
  kernel.when(kernel.indices.isNonNegative(1 - splits), finishAlone);
  kernel.when(kernel.indices.isNonNegative(splits - 2), [&] {
    split.writePartial(own, part);
    if (!plan.isPhased)
      split.finishByTicket();
  });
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
    elements = kernel.map(layout, elements,
                          [&](ValueRange x) { return times(kernel, x[0], problem.queryScale()); });
  Value queries = kernel.alloc(type);
  StoreOp::create(kernel, elements, queries);
  kernel.sync(SyncScope::Group);
  return queries;
}

Partial MultistageAttention::attend(const QueryTile &tile, OnlineSoftmax &softmax) {
  // Rows past `endKey` read as zero, so the loop needs no tail and never sees a stale NaN.
  graph::PagesAttr pages = problem.op.getPages();
  auto open = [&](Matrix matrix, int64_t pageStride) {
    matrix.rows = tile.endKey;
    return pages ? openPagedRows(kernel, ring, tile, matrix, pageStride)
                 : Patch{{matrix}, tile.place.batch}.open(kernel, ring);
  };
  std::array cursors{open(problem.k, pages ? pages.getKeyStride() : 0),
                     open(problem.v, pages ? pages.getValueStride() : 0)};
  // Starts the copy that comes `later` copies after that of the keys of `block`.
  auto fetch = [&](const Dim &block, int later) {
    Value free = kernel.reuse(ring.acquire()[0], later % 2 ? plan.valueTile() : plan.keyTile());
    cursors[later % 2](tile.firstKeyOf(block + later / 2), 0, free);
    ring.commit();
  };
  int ahead = plan.stages - 1;
  for (int copy = 0; copy < ahead; ++copy)
    fetch(0, copy);
  WarpAttention products(kernel, plan, loadQueries(tile.place));
  Value sharedProbabilities =
      plan.sharesProbabilities ? kernel.alloc(plan.probabilityTile()) : Value();

  Partial start = softmax.beforeSteps();
  Partial result = kernel.loop(0, tile.blocks, start, [&](Dim block, const Partial &before) {
    Value keys = kernel.reuse(ring.wait()[0], plan.keyTile());
    fetch(block, ahead);
    auto multiply = [&] { return products.score(keys); };
    OnlineSoftmax::Step step = softmax.step(before, multiply(), block, multiply);
    Value probabilities = step.probabilities;
    // The ring's two barriers keep this store apart from the loads on either side of it.
    if (sharedProbabilities)
      StoreOp::create(kernel, std::exchange(probabilities, sharedProbabilities),
                      sharedProbabilities);

    Value values = kernel.reuse(ring.wait()[0], plan.valueTile());
    fetch(block, ahead + 1);
    return step.with(products.accumulate(step.output, probabilities, values));
  });
  ring.close();
  return result;
}

void MultistageAttention::store(const TilePlace &place, ValueRange arguments) {
  Results results = problem;
  results.storesWithTma &= place.packed == 1;
  bool stages = plan.stagingBytes() <= cast<RingType>(ring.value.getType()).getBytes();
  Epilogue(kernel, results, plan.outputLayout(), place)
      .finish(arguments, stages ? ring.value : Value());
  Epilogue::drain(kernel, results);
}

//===----------------------------------------------------------------------===//
// Candidates
//===----------------------------------------------------------------------===//

static std::vector<Candidate> propose(const Problem &given) {
  auto problem = std::make_shared<const AttentionProblem>(given, CopyEngine::CpAsync);
  struct Rows {
    int count;
    Point warps;
  };
  SmallVector<AttentionPlan, 0> plans;
  SmallVector<Rows> choices{{16, {1, 4}},  {32, {2, 2}},  {64, {4, 1}}, {64, {4, 2}},
                            {128, {4, 1}}, {128, {8, 1}}, {256, {8, 1}}};
  // Nothing larger fits the widest f32 heads, or latents, in a small card's shared memory.
  int64_t widest = std::max<int64_t>(problem->op.getDepth(), problem->op.getValueSize());
  if (problem->elementBytes() == 4 || widest > graph::AttentionOp::maxHeadSize)
    choices.push_back({16, {1, 2}});
  for (auto [rows, warps] : choices) {
    for (int keys : {16, 32, 48, 64, 80, 96, 112, 128}) {
      for (int blocksPerSm : {1, 2, 3, 4}) {
        AttentionPlan plan{{"flash", mmaSync, {rows, keys}},
                           {.warps = warps, .blocksPerSm = blocksPerSm},
                           *problem};
        // A tile with few rows waits for memory, and so keeps more of it in flight.
        plan.mostStages = warps.column > 1 ? 6 : 4;
        plan.packedHeads = problem->sharingHeads;
        // tf32 operands are not laid out as accumulators are.
        plan.sharesProbabilities = warps.column > 1 || problem->elementBytes() == 4;
        plans.push_back(plan);
        plan.splitsKeys = true;
        if (rows <= 64)
          plans.push_back(plan);
        // A second phase is cheap only if it can start under the first.
        if (rows <= 32 && given.target.has(Feature::GridDependency)) {
          plans.push_back(plan);
          plans.back().isPhased = true;
        }
        if (rows <= 32 && given.target.has(Feature::Clusters))
          for (plan.cluster = 2; plan.cluster <= 8; plan.cluster *= 2)
            plans.push_back(plan);
      }
    }
  }
  return asCandidates(problem, plans, [](KernelBuilder &kernel, const AttentionPlan &plan) {
    MultistageAttention(kernel, plan).build();
  });
}

extern const Schedule multistageAttention{
    .name = "flash",
    .tier = Tier::Portable,
    .handles = isAttention,
    .propose = propose,
};

} // namespace warpsmith::schedules
