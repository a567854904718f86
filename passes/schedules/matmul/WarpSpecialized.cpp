// The warp-specialised matmul: one thread feeds a ring by TMA, and groups of consumer warps
// multiply from it, with wgmma where the target has that and with mma.sync elsewhere.
//
// Blocks are persistent, so the producer fills the ring for the next tile during an epilogue. When
// the depth is split, a cluster makes one tile and adds its parts in distributed shared memory.

#include "passes/schedules/matmul/Epilogue.h"
#include "passes/schedules/matmul/Multiplier.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {
namespace {

class SpecializedKernel {
public:
  SpecializedKernel(KernelBuilder &kernel, const MatmulPlan &plan)
      : kernel(kernel), plan(plan), problem(plan.problem),
        order(problem, plan.resultTile(), plan.resultCluster()) {
    order.keepInside();
  }

  void buildPersistent();
  void buildSplit();

private:
  Value addAcrossCluster(Value partials);
  void makeRing();
  Role consumers() const;
  Role producer() const;
  void produce(const TilePlace &place, const Dim &firstK);
  void copy(const Side &side, int sharers, const TilePlace &place, const Span &rows, Value tile,
            const Dim &k);
  Dim firstRowOf(const Dim &group) const {
    return plan.pingpong ? 0 : group * plan.groupTile().row;
  }
  TilePlace shareOf(TilePlace place, const Dim &group) const;
  Values waitForStage(const Dim &group);
  Value consume(const TilePlace &share, const Dim &group, const Dim &firstK);
  Value multiplyByWarpgroup(const Dim &group);
  Value multiplyFromRegisters(const TilePlace &share, const Dim &group, const Dim &firstK);
  void passTurn();

  KernelBuilder &kernel;
  const MatmulPlan &plan;
  const MatmulProblem &problem;
  TileOrder order;
  Value ring;
};

} // namespace

void SpecializedKernel::buildPersistent() {
  Dim resident = floorDiv(KernelBuilder::smCount() * plan.blocksPerSm, plan.clusterSize());
  kernel.launch({.warps = plan.blockWarps(),
                 .grid = min(order.count(), max(resident, 1)),
                 .cluster = plan.clusterSize(),
                 .blocksPerSm = plan.blocksPerSm});
  makeRing();

  kernel.roles([&] {
    kernel.role(consumers(), [&](Dim group) {
      int stagingRows = plan.stagingBytes() / 128;
      Value staging =
          AllocOp::create(kernel, SmemType::get({stagingRows, 128}, kernel.getI8Type()), nullptr);
      if (plan.pingpong)
        SkipOp::create(kernel, ring, kernel.indices.i32(group * plan.steps()));
      kernel.work(order.count(), plan.pingpong, [&](Dim item) {
        TilePlace share = shareOf(order.place(kernel, item), group);
        Epilogue epilogue(kernel, problem, plan.resultLayout(), share);
        epilogue.prefetch(plan.registersAvailable() - plan.registersNeeded());
        epilogue.finish(consume(share, group, 0), staging, plan.slimStaging);
      });
      Epilogue::drain(kernel, problem);
    });
    kernel.role(producer(), [&](Dim) {
      kernel.work(order.count(), /*alternating=*/false,
                  [&](Dim item) { produce(order.place(kernel, item), 0); });
    });
  });
}

void SpecializedKernel::buildSplit() {
  kernel.launch({.warps = plan.blockWarps(),
                 .grid = order.count(),
                 .cluster = plan.splits,
                 .blocksPerSm = plan.blocksPerSm});
  makeRing();
  TilePlace place = order.place(kernel, kernel.clusterIndex());
  Dim split = kernel.rank(), firstK = split * plan.steps() * plan.depth;

  // Each block finishes some of the tile's columns, so those are a panel or several.
  Layout layout = *plan.reductionLayout();
  Point tile = plan.resultTile(), mine = layout.shape();
  int accumulators = problem.bs.size();
  Value partials = kernel.reuse(ring, SmemType::get({tile.row, mine.column}, kernel.getF32Type())
                                          .withShape({tile.row, tile.column * accumulators}));

  kernel.roles([&] {
    kernel.role(consumers(), [&](Dim group) {
      Dim row = group * mine.row, column = split * mine.column;
      Epilogue epilogue(kernel, problem, layout, {place.batch, place.m + row, place.n + column});
      epilogue.prefetch(plan.registersAvailable() - plan.registersNeeded());

      Value sums = consume(shareOf(place, group), group, firstK);
      CloseOp::create(kernel, ring);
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
    });
    kernel.role(producer(), [&](Dim) { produce(place, firstK); });
  });
}

Value SpecializedKernel::addAcrossCluster(Value partials) {
  Value total;
  for (int peer = 0; peer < plan.splits; ++peer) {
    Value part = kernel.load(partials, {}, *plan.reductionLayout(), kernel.indices.i32(peer));
    total = total ? kernel.add(total, part) : part;
  }
  return total;
}

void SpecializedKernel::makeRing() {
  ring = RingOp::create(kernel, plan.ringType(), kernel.getI32IntegerAttr(plan.tileWarps()),
                        /*multicast=*/plan.clusterSize() > 1, nullptr, nullptr);
}

Role SpecializedKernel::consumers() const {
  Role role{.groups = plan.groups, .warps = plan.groupWarps()};
  if (plan.movesRegisters())
    role.registers = plan.registersAvailable();
  return role;
}

Role SpecializedKernel::producer() const {
  Role role{.warps = plan.blockWarps() - plan.consumerWarps(), .single = true};
  if (plan.movesRegisters())
    role.registers = plan.producerRegisters();
  return role;
}

//===----------------------------------------------------------------------===//
// The producer
//===----------------------------------------------------------------------===//

void SpecializedKernel::produce(const TilePlace &place, const Dim &firstK) {
  kernel.loop(0, plan.steps(), [&](Dim step) {
    Values stage = kernel.acquire(ring);
    Dim k = firstK + step * plan.depth;
    for (auto [side, tile] : llvm::zip_equal(plan.sides(), stage))
      copy(side, side.isLeft ? plan.cluster.column : plan.cluster.row, place,
           side.isOfA ? place.m : place.n, tile, k);
    kernel.commit(ring);
  });
}

/// Each of the blocks that share a tile fetches a slice of it for all.
void SpecializedKernel::copy(const Side &side, int sharers, const TilePlace &place,
                             const Span &rows, Value tile, const Dim &k) {
  Dim rank = sharers > 1 ? kernel.rank() : 0;
  for (auto [index, factor] : llvm::enumerate(side.factors)) {
    bool slicesRows = factor.contiguous == Axis::Column;
    Point shape = slicesRows ? Point{side.part / sharers, factor.columnsFor(plan.depth)}
                             : Point{side.part, plan.depth / sharers};
    Dim row = slicesRows ? rank * shape.row : 0, column = slicesRows ? 0 : rank * shape.column;
    Value slice = kernel.subview(tile, index * side.part + row, column, shape);
    Value map = factor.tensorMap(kernel, cast<SmemType>(slice.getType()));
    CopyOp::create(kernel, map,
                   factor.tensorCoordinates(kernel, place.batch, rows.first + row,
                                            factor.columnAt(k) + column),
                   slice, ring, /*multicast=*/sharers > 1);
  }
}

//===----------------------------------------------------------------------===//
// The consumers
//===----------------------------------------------------------------------===//

TilePlace SpecializedKernel::shareOf(TilePlace place, const Dim &group) const {
  Span &rows = plan.swapped ? place.n : place.m;
  rows = rows + firstRowOf(group);
  return place;
}

Values SpecializedKernel::waitForStage(const Dim &group) {
  Values stage = kernel.wait(ring);
  for (auto [side, tile] : llvm::zip_equal(plan.sides(), stage))
    if (side.isLeft)
      tile = kernel.subview(tile, firstRowOf(group), 0,
                            {plan.groupTile().row, side.factors.front().columnsFor(plan.depth)});
  return stage;
}

void SpecializedKernel::passTurn() {
  if (plan.pingpong)
    TurnOp::create(kernel, TurnAction::Pass);
}

/// One tile's sums, as M x N.
Value SpecializedKernel::consume(const TilePlace &share, const Dim &group, const Dim &firstK) {
  if (plan.pingpong)
    TurnOp::create(kernel, TurnAction::Take);
  Value sums =
      plan.style == MatmulStyle::Wgmma && !problem.op.getPrologue() && !problem.quantization
          ? multiplyByWarpgroup(group)
          : multiplyFromRegisters(share, group, firstK);
  if (plan.pingpong)
    SkipOp::create(kernel, ring, kernel.indices.i32(plan.steps()));
  return plan.swapped ? TransposeOp::create(kernel, sums) : sums;
}

/// One stage's products stay in flight while the next stage's are issued.
Value SpecializedKernel::multiplyByWarpgroup(const Dim &group) {
  Type pending =
      kernel.getType<PendingType>(FragType::get(kernel.getF32Type(), plan.accumulatorLayout()));
  auto issue = [&](Value sums) -> Value {
    Values stage = waitForStage(group);
    return MmaOp::create(kernel, pending, stage[0], stage[1], sums);
  };
  Values sums = kernel.loop(1, plan.steps(), issue({}), [&](Dim, ValueRange before) -> Values {
    Value after = issue(before[0]);
    AwaitOp::create(kernel, ValueRange(), /*leaving=*/1);
    kernel.release(ring);
    return {after};
  });
  passTurn();
  Value done = AwaitOp::create(kernel, sums, /*leaving=*/0).getResult(0);
  kernel.release(ring);
  return done;
}

Value SpecializedKernel::multiplyFromRegisters(const TilePlace &share, const Dim &group,
                                               const Dim &firstK) {
  Multiplier multiplier(kernel, plan, share);
  Value zeros = kernel.fill(plan.accumulatorLayout(), kernel.getF32FloatAttr(0));
  Values sums = kernel.loop(0, plan.steps(), zeros, [&](Dim step, ValueRange before) -> Values {
    Value after =
        multiplier.multiplyStage(waitForStage(group), before[0], firstK + step * plan.depth);
    kernel.release(ring);
    return {after};
  });
  passTurn();
  return sums[0];
}

//===----------------------------------------------------------------------===//
// Candidates
//===----------------------------------------------------------------------===//

static void build(KernelBuilder &kernel, const MatmulPlan &plan) {
  SpecializedKernel specialized(kernel, plan);
  if (plan.splits > 1)
    specialized.buildSplit();
  else
    specialized.buildPersistent();
}

/// Adds `base` alone, in clusters that multicast, and in clusters that split the depth.
static void addClusterings(SmallVectorImpl<MatmulPlan> &plans, const MatmulPlan &base) {
  auto add = [&](Point cluster, int splits) {
    for (int blocksPerSm : {1, 2}) {
      MatmulPlan plan = base;
      plan.cluster = cluster;
      plan.splits = splits;
      plan.blocksPerSm = blocksPerSm;
      if ((blocksPerSm == 1 || (plan.groups == 1 && plan.clusterSize() == 1)) &&
          plan.fit(/*most=*/12))
        plans.push_back(plan);
    }
  };
  add({1, 1}, 1);
  if (base.problem.target.has(Feature::TmaMulticast) && base.style == MatmulStyle::Wgmma) {
    add({2, 1}, 1);
    add({1, 2}, 1);
  }
  if (base.problem.target.has(Feature::Clusters) && !base.pingpong)
    for (int splits : {2, 3, 4, 8})
      add({1, 1}, splits);
}

static std::vector<Candidate> proposeWgmma(const Problem &given) {
  auto problem = std::make_shared<const MatmulProblem>(given);
  struct Consumers {
    int rows, groups;
    bool pingpong;
  };
  // A small tile's stage is over so soon that the barriers count, unless it is deeper.
  auto deepest = [&](int left, int right) {
    int rows = (problem->widensCodes() ? left / 4 : left) + right;
    return rows <= 96 ? 512 : rows <= 192 ? 256 : 128;
  };
  SmallVector<MatmulPlan, 0> plans;
  for (Consumers consumers :
       {Consumers{64, 1}, {128, 1}, {128, 2}, {192, 3}, {256, 2}, {64, 2, true}, {128, 2, true}})
    for (int columns = 8; columns <= 256; columns += columns < 16 ? 8 : 16)
      for (bool swapped : {false, true})
        for (int depthBytes = 128; depthBytes <= deepest(consumers.rows, columns); depthBytes *= 2)
          addClusterings(plans, {{.style = MatmulStyle::Wgmma,
                                  .tile = {consumers.rows, columns},
                                  .depth = depthBytes / problem->elementBytes(),
                                  .groups = consumers.groups,
                                  .pingpong = consumers.pingpong,
                                  .swapped = swapped},
                                 *problem});
  return asCandidates(problem, plans, build);
}

static std::vector<Candidate> proposeTma(const Problem &given) {
  auto problem = std::make_shared<const MatmulProblem>(given);
  SmallVector<MatmulPlan, 0> plans;
  forEachWarpTiling(*problem, [&](Point tile, Point warps, int depth) {
    MatmulPlan plan{{.style = MatmulStyle::Tma, .tile = tile, .depth = depth, .warps = warps},
                    *problem};
    addClusterings(plans, plan);
    if (plan.groupWarps() == warpsPerWarpgroup) {
      plan.groups = 2;
      plan.pingpong = true;
      addClusterings(plans, plan);
    }
  });
  return asCandidates(problem, plans, build);
}

static std::string whyNotWgmma(const Problem &given) {
  if (!given.target.has(Feature::Wgmma))
    return whyLacks(given.target, Feature::Wgmma);
  MatmulProblem problem(given);
  if (problem.widensCodes() && graph::isCode(problem.op.getFactorType()))
    return "wgmma can take only one of the two widened factors from registers";
  if (problem.splitsFactors())
    return "wgmma would round f32 factors to tf32";
  if (problem.elementBytes() == 4 &&
      (problem.a.contiguous == Axis::Row || problem.bs.front().contiguous == Axis::Row))
    return "wgmma needs both tf32 factors contiguous along K";
  return problem.whyNotTma();
}

extern const Schedule wgmmaMatmul{
    .name = "wgmma",
    .tier = Tier::Native,
    .handles = isProduct,
    .whyIllegal = whyNotWgmma,
    .propose = proposeWgmma,
    .version = 2,
};

extern const Schedule tmaMatmul{
    .name = "tma",
    .tier = Tier::Native,
    .handles = isProduct,
    .whyIllegal = [](const Problem &problem) { return MatmulProblem(problem).whyNotTma(); },
    .propose = proposeTma,
    .version = 2,
};

} // namespace warpsmith::schedules
