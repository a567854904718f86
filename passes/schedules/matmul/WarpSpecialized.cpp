// The warp-specialised matmul: one thread feeds a ring by TMA, and groups of consumer warps
// multiply from it, with wgmma where the target has that and with mma.sync elsewhere.
//
// Blocks are persistent, so the producer fills the ring for the next tile during an epilogue. When
// the depth is split, a cluster makes one tile and adds its parts in distributed shared memory.

#include "passes/schedules/matmul/Multiplier.h"
#include "passes/schedules/matmul/TailWork.h"
#include "passes/schedules/parts/Epilogue.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {
namespace {

class SpecializedKernel {
public:
  SpecializedKernel(KernelBuilder &kernel, const MatmulPlan &plan)
      : kernel(kernel), plan(plan), problem(plan.problem),
        order(problem, plan.resultTile(), plan.resultCluster(), /*staysInside=*/true),
        ring(kernel.ring(plan.ringType(), plan.tileWarps(), /*multicast=*/plan.clusterSize() > 1)) {
  }

  void build() { plan.isPersistent ? buildPersistent() : buildSplit(); }

private:
  void buildPersistent();
  void buildSplit();
  Value addAcrossCluster(Value partials);
  Dim firstRowOf(const Dim &group) const {
    return plan.pingpong ? 0 : group * plan.groupTile().row;
  }
  TilePlace shareOf(TilePlace place, const Dim &group) const;
  Values waitForStage(const Dim &group);
  Value consume(const TilePlace &share, const Dim &group, const Dim &firstK);
  Value multiplyByWarpgroup(const Dim &group, const Dim &firstK, const Dim &steps);
  Value multiplyFromRegisters(const TilePlace &share, const Dim &group, const Dim &firstK);
  void turn(TurnAction action);

  KernelBuilder &kernel;
  const MatmulPlan &plan;
  const MatmulProblem &problem;
  TileOrder order;
  Ring ring;
};

} // namespace

void SpecializedKernel::buildPersistent() {
  Dim resident = max(floorDiv(KernelBuilder::smCount() * plan.blocksPerSm, plan.clusterSize()), 1);
  std::optional<TailWork> tail;
  if (plan.cutsTail)
    tail.emplace(kernel, plan, order);
  else
    plan.launch(kernel, min(order.count(), resident), plan.clusterSize());
  auto forEachWholeTile = [&](bool alternating, function_ref<void(const TilePlace &)> body) {
    tail ? tail->forEachWholeTile(body) : order.forEach(kernel, alternating, body);
  };
  auto consumer = [&](Dim group) {
    Value staging = Epilogue::allocateStaging(kernel, plan.stagingBytes());
    if (plan.pingpong)
      SkipOp::create(kernel, ring.value, kernel.indices.i32(group * plan.steps()));
    forEachWholeTile(plan.pingpong, [&](const TilePlace &place) {
      TilePlace share = shareOf(place, group);
      Epilogue epilogue(kernel, problem, plan.resultLayout(), share);
      epilogue.prefetch(plan.spareRegisters());
      epilogue.finish(consume(share, group, 0), staging, plan.slimStaging);
    });
    if (tail) {
      tail->forEachPiece([&](const TailWork::Piece &piece) {
        Value sums = multiplyByWarpgroup(group, piece.firstK, piece.steps);
        if (plan.swapped)
          tail->store(piece, TransposeOp::create(kernel, sums), 0, firstRowOf(group));
        else
          tail->store(piece, sums, firstRowOf(group), 0);
      });
      tail->finish();
    }
    Epilogue::drain(kernel, problem);
  };
  auto fetch = [&](Factors which) {
    forEachWholeTile(/*alternating=*/false,
                     [&](const TilePlace &place) { plan.produce(kernel, ring, place, 0, which); });
    if (tail)
      tail->forEachPiece([&](const TailWork::Piece &piece) {
        plan.produce(kernel, ring, piece.place, piece.firstK, which, piece.steps);
      });
  };
  plan.specialize(kernel, consumer, plan.producers(fetch));
}

void SpecializedKernel::buildSplit() {
  plan.launch(kernel, order.count(), plan.splits);
  Dim item = kernel.clusterIndex();
  order.leaveIfSurplus(kernel, item);
  TilePlace place = order.place(kernel, item);
  Dim split = kernel.rank(), firstK = split * plan.steps() * plan.depth;

  // Each block finishes some of the tile's columns, so those are a panel or several.
  Layout layout = *plan.reductionLayout();
  Point tile = plan.resultTile(), mine = layout.shape();
  int accumulators = problem.bs.size();
  Value partials =
      kernel.reuse(ring.value, SmemType::get({tile.row, mine.column}, problem.sumType())
                                   .withShape({tile.row, tile.column * accumulators}));

  auto consumer = [&](Dim group) {
    Dim row = group * mine.row, column = split * mine.column;
    Epilogue epilogue(kernel, problem, layout, {place.batch, place.m + row, place.n + column});
    epilogue.prefetch(plan.spareRegisters());

    Value sums = consume(shareOf(place, group), group, firstK);
    ring.close();
    Dim first = firstRowOf(group);
    StoreOp::create(kernel, sums,
                    kernel.subview(partials, plan.swapped ? 0 : first, plan.swapped ? first : 0,
                                   layoutOf(sums).shape()));
    kernel.sync(SyncScope::Cluster);

    Values totals;
    for (int index = 0; index < accumulators; ++index)
      totals.push_back(
          addAcrossCluster(kernel.subview(partials, row, index * tile.column + column, mine)));
    epilogue.finish(totals);
    // A block's shared memory must outlive its peers' reads.
    kernel.sync(SyncScope::Cluster);
  };
  auto fetch = [&](Factors which) { plan.produce(kernel, ring, place, firstK, which); };
  plan.specialize(kernel, consumer, plan.producers(fetch));
}

Value SpecializedKernel::addAcrossCluster(Value partials) {
  Value total;
  for (int peer = 0; peer < plan.splits; ++peer) {
    Value part = kernel.load(partials, {}, *plan.reductionLayout(), kernel.indices.i32(peer));
    total = total ? kernel.add(total, part) : part;
  }
  return total;
}

TilePlace SpecializedKernel::shareOf(TilePlace place, const Dim &group) const {
  Span &rows = plan.swapped ? place.n : place.m;
  rows = rows + firstRowOf(group);
  return place;
}

Values SpecializedKernel::waitForStage(const Dim &group) {
  Values stage = ring.wait();
  for (auto [side, tile] : llvm::zip_equal(plan.sides(), stage))
    if (side.isLeft)
      tile = kernel.subview(tile, firstRowOf(group), 0,
                            {plan.groupTile().row, side.factors.front().columnsFor(plan.depth)});
  return stage;
}

void SpecializedKernel::turn(TurnAction action) {
  if (plan.pingpong)
    TurnOp::create(kernel, action);
}

/// One tile's sums, as M x N.
Value SpecializedKernel::consume(const TilePlace &share, const Dim &group, const Dim &firstK) {
  turn(TurnAction::Take);
  Value sums = plan.mma.isAsynchronous && !problem.needs.hasPrologue &&
                       (!problem.quantization || pipelinesCodesAcrossStages(plan))
                   ? multiplyByWarpgroup(group, firstK, plan.steps())
                   : multiplyFromRegisters(share, group, firstK);
  if (plan.pingpong)
    SkipOp::create(kernel, ring.value, kernel.indices.i32(plan.steps()));
  return plan.swapped ? TransposeOp::create(kernel, sums) : sums;
}

/// One stage's products stay in flight while the next stage's are issued.
Value SpecializedKernel::multiplyByWarpgroup(const Dim &group, const Dim &firstK,
                                             const Dim &steps) {
  auto issue = [&](const Dim &step, Value sums) {
    Values stage = waitForStage(group);
    if (problem.quantization)
      return QuantizedStage(kernel, plan, stage, firstK + step * plan.depth).issueWidened(sums);
    return plan.mma.issue(kernel, plan.accumulatorLayout(), plan.operands(stage[0], stage[1]),
                          sums);
  };
  Value sums = kernel.loop(1, steps, issue(0, {}), [&](Dim step, Value before) {
    Value after = issue(step, before);
    plan.mma.await(kernel, {}, /*leaving=*/1);
    ring.release();
    return after;
  });
  turn(TurnAction::Pass);
  Value done = plan.mma.await(kernel, sums, /*leaving=*/0);
  ring.release();
  // ptxas would sink that release into a long epilogue that loads little, as a swapped one does,
  // while the other group waits for the stage.
  constexpr int shortEpilogue = 4;
  if (plan.pingpong && plan.swapped && problem.epilogueInstructions > shortEpilogue)
    ScheduleBarrierOp::create(kernel);
  return done;
}

Value SpecializedKernel::multiplyFromRegisters(const TilePlace &share, const Dim &group,
                                               const Dim &firstK) {
  Multiplier multiplier(kernel, plan, share);
  Value zeros = plan.zeroSums(kernel);
  Value sums = kernel.loop(0, plan.steps(), zeros, [&](Dim step, Value before) {
    Value after = multiplier.multiplyStage(waitForStage(group), before, firstK + step * plan.depth);
    ring.release();
    return after;
  });
  turn(TurnAction::Pass);
  return sums;
}

//===----------------------------------------------------------------------===//
// Candidates
//===----------------------------------------------------------------------===//

static void build(KernelBuilder &kernel, const MatmulPlan &plan) {
  SpecializedKernel(kernel, plan).build();
}

/// Adds `base` alone, in clusters that multicast, and in clusters that split the depth.
static void addClusterings(SmallVectorImpl<MatmulPlan> &plans, const MatmulPlan &base,
                           bool multicasts) {
  auto add = [&](Point cluster, int splits) {
    for (int blocksPerSm : {1, 2}) {
      MatmulPlan plan = base;
      plan.cluster = cluster;
      plan.splits = splits;
      plan.splitsInCluster = splits > 1;
      plan.isPersistent = splits == 1;
      plan.blocksPerSm = blocksPerSm;
      if ((blocksPerSm > 1 && (plan.groups > 1 || plan.clusterSize() > 1)) ||
          !plan.fit(/*most=*/12))
        continue;
      plans.push_back(plan);
      plan.cutsTail = true;
      if (TailWork::suits(plan))
        plans.push_back(plan);
    }
  };
  add({1, 1}, 1);
  if (multicasts) {
    add({2, 1}, 1);
    add({1, 2}, 1);
  }
  if (base.problem.target.has(Feature::Clusters) && !base.pingpong)
    for (int splits : {2, 3, 4, 8})
      add({1, 1}, splits);
}

static std::vector<Candidate> proposeWgmma(const Problem &given) {
  auto problem = std::make_shared<const MatmulProblem>(given, CopyEngine::Tma);
  struct Consumers {
    int rows, groups;
    bool pingpong;
  };
  SmallVector<MatmulPlan, 0> plans;
  for (Consumers consumers :
       {Consumers{64, 1}, {128, 1}, {128, 2}, {192, 3}, {256, 2}, {64, 2, true}, {128, 2, true}})
    for (int columns = 8; columns <= 256; columns += columns < 16 ? 8 : 16)
      for (bool swapped : {false, true})
        for (int depthBytes : stageDepthsFor(*problem, consumers.rows, columns)) {
          MatmulPlan plan{
              {"wgmma", wgmma, {consumers.rows, columns}, depthBytes / problem->elementBytes()},
              {.groups = consumers.groups},
              *problem};
          plan.pingpong = consumers.pingpong;
          plan.swapped = swapped;
          addClusterings(plans, plan, given.target.has(Feature::TmaMulticast));
        }
  return asCandidates(problem, plans, build);
}

static std::vector<Candidate> proposeTma(const Problem &given) {
  auto problem = std::make_shared<const MatmulProblem>(given, CopyEngine::Tma);
  SmallVector<MatmulPlan, 0> plans;
  forEachWarpTiling(*problem, [&](Point tile, Point warps, int depth) {
    MatmulPlan plan{{"tma", mmaSync, tile, depth}, {.warps = warps}, *problem};
    addClusterings(plans, plan, /*multicasts=*/false);
    if (plan.groupWarps() == warpsPerWarpgroup) {
      plan.groups = 2;
      plan.pingpong = true;
      addClusterings(plans, plan, /*multicasts=*/false);
    }
  });
  return asCandidates(problem, plans, build);
}

template <const MmaEngine &mma>
static std::string whyIllegal(const Problem &given) {
  return MatmulProblem(given, CopyEngine::Tma).whyIllegal(mma);
}

extern const Schedule wgmmaMatmul{
    .name = "wgmma",
    .tier = Tier::Native,
    .handles = isProduct,
    .whyIllegal = whyIllegal<wgmma>,
    .propose = proposeWgmma,
    .version = 2,
    .bucketLimitsOf = bucketLimitsOfProduct,
};

extern const Schedule tmaMatmul{
    .name = "tma",
    .tier = Tier::Native,
    .handles = isProduct,
    .whyIllegal = whyIllegal<mmaSync>,
    .propose = proposeTma,
    .version = 2,
    .bucketLimitsOf = bucketLimitsOfProduct,
};

} // namespace warpsmith::schedules
