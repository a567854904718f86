// The matmul cost model: how long a plan takes on a card, from its traffic and its waves.
//
// Times are SM cycles. The constants are in arch-tables/cost, with their units and meanings.

#include "passes/schedules/CostModel.h"
#include "passes/schedules/matmul/MatmulConfig.h"
#include "passes/schedules/matmul/TileOrder.h"

using namespace warpsmith::tile;

namespace warpsmith::schedules {
namespace {

/// Of the requests for A, and of those for B.
struct Shares {
  double a, b;
};

class Estimate {
public:
  Estimate(const MatmulPlan &plan, int64_t m);

  double cycles() const;

private:
  double multiplying() const;
  double besideScalarWork(double multiplying, double groups) const;
  double sharedTraffic() const;
  double fetching() const;
  double issuing() const;
  Shares unmerged() const;
  double l2Traffic() const;
  double step() const;
  double epilogue() const;
  double dramTraffic() const;
  double startUp() const;
  /// Whether it starts while the kernel before it still runs.
  bool overlaps() const {
    return problem.isFedByKernel && problem.target.has(Feature::GridDependency);
  }
  double busyShare() const { return std::min(busySms / problem.card.smCount, 1.0); }

  const MatmulPlan &plan;
  const MatmulProblem &problem;
  const MatmulCosts &costs;
  QuantizedWork codes;
  double m;
  /// As M x N: a tile, its part that lies inside the result, and the cluster that multicasts.
  Point tile, inside, cluster;
  /// How many 128-byte lines a stage takes from one row of a factor.
  double lines;
  /// The rows of each factor in a stage, weighted up where each is less than a line.
  double aRows, bRows;
  int clusterBlocks;
  double blocks, tilesPerSm, resident, busySms;
};

} // namespace

static int productsPerStep(const MatmulProblem &problem) { return problem.splitsFactors() ? 3 : 1; }

/// The run of neighbours in memory that one panel of a tile takes, for `rows` rows of `factor`.
static int panelBytes(const MatmulPlan &plan, const Matrix &factor, int rows) {
  int extent = factor.contiguous == Axis::Column ? plan.depth : rows;
  return std::gcd(extent * factor.memory.elementBytes(), 128);
}

/// The mean cost for a run of a factor, of lying across two cache lines and of cutting sectors.
static double straddling(Straddles shares, double acrossLines, double acrossSectors) {
  return acrossLines * shares.lines + acrossSectors * shares.sectors;
}

Estimate::Estimate(const MatmulPlan &plan, int64_t m)
    : plan(plan), problem(plan.problem), costs(problem.card.costs->matmul), codes(plan), m(m),
      tile(plan.resultTile()),
      inside{int(std::min<int64_t>(m, tile.row)), int(std::min<int64_t>(problem.n, tile.column))},
      cluster(plan.resultCluster()), lines(plan.depth * problem.elementBytes() / 128.0),
      clusterBlocks(plan.clusterSize() * (plan.isSpecialized() ? plan.splits : 1)) {
  auto weight = [&](const Matrix &factor, QuantizedWork::Share share) {
    if (problem.quantization)
      return share.fetched;
    return factor.contiguous == Axis::Column && lines < 1 ? costs.shallowPenalty : 1;
  };
  aRows = inside.row * weight(problem.a, codes.a);
  bRows = inside.column * problem.bs.size() * weight(problem.bs.front(), codes.b);

  blocks = 1.0 * problem.batches * plan.splits *
           llvm::alignTo(llvm::divideCeil(m, tile.row), cluster.row) *
           llvm::alignTo(llvm::divideCeil(problem.n, tile.column), cluster.column);
  double sms = problem.card.smCount;
  if (clusterBlocks > 2)
    sms = std::max(std::floor(sms * problem.card.costs->largeClusterShare / clusterBlocks), 1.0) *
          clusterBlocks;
  tilesPerSm = std::ceil(blocks / sms);
  resident = std::min<double>(tilesPerSm, plan.blocksPerSm);
  busySms = blocks / tilesPerSm;
}

//===----------------------------------------------------------------------===//
// One stage of the main loop
//===----------------------------------------------------------------------===//

double Estimate::multiplying() const {
  double products = productsPerStep(problem);
  double flops = products / codes.speed * plan.tile.row * plan.tile.column * plan.depth *
                 problem.elementBytes();
  double rate = problem.card.tensorFlopsPerClock;
  double groups = plan.tileWarps() * resident / warpsPerWarpgroup;
  if (plan.style == MatmulStyle::Wgmma) {
    // A group that applies a prologue leaves the tensor cores to the others meanwhile.
    double idle = problem.op.getPrologue() ? 1 / groups : 0;
    if (problem.quantization)
      return besideScalarWork(flops / rate * costs.wgmmaScale, groups);
    return flops / rate * (costs.wgmmaScale + idle);
  }

  double time = flops / std::min(rate, costs.mmaSyncFlops) +
                costs.exposedLoads * sharedTraffic() * products / groups;
  if (problem.quantization)
    time = besideScalarWork(time, groups);
  if (plan.isSpecialized())
    return time + costs.ringWait / resident;
  auto copies = [&](const Side &side) {
    int bytes = side.factors.front().alignment() * side.factors.front().memory.elementBytes();
    return side.rows() * lines * (side.isOfA ? codes.a : codes.b).stored * 128 / (bytes * warpSize);
  };
  return time + costs.barrier / resident +
         costs.perCopy * (copies(plan.left()) + copies(plan.right()));
}

/// A group takes turns at multiplying and at widening or promoting, and others fill the gaps.
double Estimate::besideScalarWork(double multiplying, double groups) const {
  double alone = multiplying + codes.scalarCycles +
                 (plan.style == MatmulStyle::Wgmma ? costs.wgmmaLatency * groups / resident : 0);
  return slowest({multiplying, codes.scalarCycles, alone / std::max(groups, 1.0)}, /*sharpness=*/4);
}

double Estimate::sharedTraffic() const {
  auto [rows, columns] = plan.tile;
  double left = rows * (plan.swapped ? codes.b : codes.a).stored;
  double right = columns * (plan.swapped ? codes.a : codes.b).stored;
  double reads = plan.style == MatmulStyle::Wgmma
                     ? left + rows / 64.0 * right
                     : left * plan.warps.column + right * plan.warps.row;
  return (costs.sharedRead * reads + costs.sharedWrite * (left + right)) * lines;
}

/// What one SM can take in. Multicast saves none of that, and holds its blocks in step.
double Estimate::fetching() const {
  if (!plan.isSpecialized())
    return (aRows + bRows) * lines * costs.copiedLine;

  double slowdown = cluster.row > 1      ? costs.sharingB
                    : cluster.column > 1 ? costs.sharingA
                    : plan.splits > 1    ? costs.splitting
                                         : 1;
  // A factor that few tiles share comes from DRAM, and is slower to take in. So it is with B under
  // few rows, and over several waves with a tall A.
  slowdown += costs.streamingB / std::ceil(m / tile.row);
  if (tilesPerSm > 1)
    slowdown += (plan.clusterSize() > 1 ? costs.multicastA : costs.streamingA) * m /
                (m + problem.n * problem.bs.size());
  auto boxes = [&](const Matrix &factor, int rows) {
    return factor.contiguous == Axis::Column
               ? std::max(lines, 1.0)
               : rows * problem.elementBytes() / double(panelBytes(plan, factor, rows));
  };
  auto perLineOf = [&](Straddles factor) {
    return costs.tmaLine * slowdown +
           straddling(factor, costs.fetchAcrossLines, costs.fetchAcrossSectors);
  };
  return lines * (aRows * perLineOf(problem.aStraddles) + bRows * perLineOf(problem.bStraddles)) +
         costs.tmaBox * (boxes(problem.a, tile.row) +
                         problem.bs.size() * boxes(problem.bs.front(), tile.column));
}

/// TMA is slow with a row that straddles two lines or lies outside its tensor. Multicast does halve
/// this work.
double Estimate::issuing() const {
  if (!plan.isSpecialized())
    return 0;
  auto timeFor = [&](llvm::ArrayRef<Matrix> factors, double rows, Axis axis, int64_t extent,
                     int sharers) {
    const Matrix &factor = factors.front();
    double outside = tile[axis] - inside[axis];
    if (!problem.canMoveTilesAlong(axis) && extent > tile[axis]) {
      // Only the tiles at the edge are slow, and an SM that takes several gets others too.
      int64_t span = tile[axis] * cluster[axis];
      outside = std::min<int64_t>(llvm::alignTo(extent, span) - extent, tile[axis]) /
                (1 + costs.laterWaves * (tilesPerSm - 1));
    }
    double narrowness = problem.quantization ? 0 : 128 / panelBytes(plan, factor, tile[axis]) - 1;
    Straddles straddles = axis == Axis::Row ? problem.aStraddles : problem.bStraddles;
    double each = costs.issueRow +
                  straddling(straddles, costs.issueAcrossLines, costs.issueAcrossSectors) +
                  costs.issueNarrowPanel * narrowness;
    return rows / sharers * each +
           factors.size() * std::min(outside, 1.0 * tile[axis] / sharers) *
               (factor.contiguous == Axis::Column ? costs.issueOutside : costs.issueOutsideAcross);
  };
  return lines * (timeFor(problem.a, aRows, Axis::Row, m, cluster.column) +
                  timeFor(problem.bs, bRows, Axis::Column, problem.n, cluster.row));
}

/// Neighbouring SMs ask for the same lines together, and only some of those requests reach L2.
/// Which ones depends on the height of the band of tiles that they are in.
static Shares unmergedInBand(const MatmulCosts &costs, int64_t height) {
  switch (height) {
  case 1:
    return {costs.band1A, 1};
  case 2:
    return {costs.band2A, costs.band2B};
  case 3:
    return {costs.band3A, costs.band3B};
  case TileOrder::neighbours:
    return {costs.fullBandA, costs.fullBandB};
  default:
    return {costs.otherBandA, costs.otherBandB};
  }
}

Shares Estimate::unmerged() const {
  if (plan.splits > 1)
    return {costs.splitA, costs.splitB};
  if (plan.clusterSize() > 1)
    return {1, 1};
  int64_t rows = std::ceil(m / tile.row), band = TileOrder::bandOf(problem, tile, cluster);
  Shares whole = unmergedInBand(costs, band), rest = unmergedInBand(costs, rows % band);
  double inRest = 1.0 * (rows % band) / rows;
  // Over several waves, blocks drift apart.
  double drift = costs.drift * (1 - 1 / tilesPerSm);
  auto mix = [&](double inWhole, double other) {
    return std::lerp(std::lerp(inWhole, other, inRest), 1.0, drift);
  };
  return {mix(whole.a, rest.a), mix(whole.b, rest.b)};
}

double Estimate::l2Traffic() const {
  auto perRow = [&](Straddles factor, double share) {
    return share + straddling(factor, costs.l2AcrossLines, costs.l2AcrossSectors);
  };
  Shares shares = unmerged();
  double requests = aRows / cluster.column * perRow(problem.aStraddles, shares.a) +
                    bRows / cluster.row * perRow(problem.bStraddles, shares.b);
  // With few columns of tiles, much of A has to be brought in first.
  requests += costs.l2Miss * aRows / llvm::divideCeil(problem.n, tile.column);
  return requests * lines * costs.l2Line * busyShare();
}

double Estimate::step() const {
  double waiting =
      (costs.latency + (plan.clusterSize() > 1) * costs.clusterLatency) / (plan.stages - 1);
  double shared = sharedTraffic();
  double requested =
      1.0 * inside.row / cluster.column + 1.0 * inside.column * problem.bs.size() / cluster.row;
  // Traffic costs power, and so clock speed, even where it is hidden.
  return slowest({multiplying(), shared, fetching(), issuing(), l2Traffic(), waiting / resident,
                  costs.shortestStep / resident},
                 costs.stepSharpness) +
         costs.requestPower * requested * lines * busyShare() + costs.sharedPower * shared;
}

//===----------------------------------------------------------------------===//
// The whole kernel
//===----------------------------------------------------------------------===//

double Estimate::epilogue() const {
  double sums = plan.tile.row * plan.tile.column;
  double elements = 1.0 * tile.row * tile.column / (plan.isSpecialized() ? plan.splits : 1);
  double threads = plan.tileWarps() * warpSize;

  double storing = problem.storedBytes * (costs.storedByte + costs.whenAllStore * busyShare()) *
                   (1 + costs.storeNarrowPanel * (64.0 / std::gcd(tile.column, 64) - 1)) *
                   (1 + costs.storeAcrossLines * problem.resultStraddles.lines);
  double loading =
      problem.loadedBytes * costs.loadedByte * (plan.swapped ? costs.transposedLoads : 1);
  double time = elements * ((storing + loading) * inside.row / tile.row +
                            costs.perInstruction * problem.epilogueInstructions +
                            costs.perRegister * problem.bs.size() / threads);
  if (plan.splits == 1)
    return time;
  if (!plan.isSpecialized())
    return time + costs.perPartial * sums;
  double narrowness = 32.0 / std::gcd(tile.column / plan.splits, 32) - 1;
  return time + costs.perPeer * plan.splits +
         costs.perExchanged * sums * (1 + costs.exchangeNarrowShare * narrowness);
}

double Estimate::dramTraffic() const {
  const Card &card = problem.card;
  double columns = 1.0 * problem.n * problem.bs.size(), line = problem.k * problem.elementBytes();
  double factors = (m * codes.a.stored + columns * codes.b.stored) * line;

  // Each wave reads the factors of a nearly square patch of the result.
  double patch = busySms * resident * inside.row * inside.column * problem.bs.size() / plan.splits;
  double height = std::min(std::sqrt(patch), m), width = std::min(patch / height, columns);
  double swept = std::ceil(tilesPerSm / plan.blocksPerSm) *
                 (height * codes.a.stored + width * codes.b.stored) * line;
  double bytes = problem.batches * factors;
  bytes += costs.missRate * std::clamp(factors / card.l2Bytes - costs.l2KeepsAllBelow, 0.0, 1.0) *
           std::max(swept - bytes, 0.0);
  if (problem.isFedByKernel)
    bytes -= std::min(costs.keptOfA, 1.0) * std::min(problem.batches * m * line * codes.a.stored,
                                                     costs.l2KeepsAllBelow * card.l2Bytes);

  // The last wave's share is in its epilogue.
  bytes += problem.batches * m * problem.n * (problem.loadedBytes + problem.storedBytes) *
           (1 - 1 / tilesPerSm);
  if (!plan.isSpecialized() && plan.splits > 1)
    bytes += costs.partialByte * blocks * plan.tile.row * plan.tile.column * sizeof(float);
  const Matrix &b = problem.bs.front();
  bool cutsLines = b.contiguous == Axis::Row && panelBytes(plan, b, tile.column) < 128;
  // Each of these keeps a stream under the full bandwidth.
  bytes *= 1 + costs.shortRuns / lines + costs.idleSms * (1 - busyShare()) +
           costs.partLines * cutsLines + costs.noMulticast * (plan.clusterSize() == 1);
  return costs.dramScale * bytes / card.memoryBytesPerSecond * card.clockHz;
}

double Estimate::startUp() const {
  return (plan.isSpecialized() ? costs.specializedLaunch + costs.launchPerGroup * plan.groups
                               : costs.launch) +
         (clusterBlocks > 1) * costs.clusterLaunch - overlaps() * costs.hiddenLaunch;
}

double Estimate::cycles() const {
  double stage = step() * (overlaps() && plan.clusterSize() > 1 ? costs.overlappingClusters : 1);
  double mainLoop = llvm::divideCeil(problem.k, plan.depth * plan.splits) * stage;
  double lastEpilogue = epilogue();

  bool isPersistent = plan.isSpecialized() && plan.splits == 1;
  double betweenTiles = lastEpilogue + (isPersistent ? 0 : costs.newBlock);
  if (plan.pingpong || resident > 1)
    betweenTiles = std::max(betweenTiles - mainLoop, 0.0) + costs.handOver;
  // Blocks that multicast wait for each other's epilogues.
  if (plan.clusterSize() > 1)
    betweenTiles += costs.inStep * lastEpilogue;
  if (!plan.pingpong && resident > 1)
    lastEpilogue *= costs.crowding * std::sqrt(resident / 2);

  double computing = tilesPerSm * mainLoop + (tilesPerSm - 1) * betweenTiles;
  double time = startUp() + costs.firstStage * stage +
                slowest({computing, dramTraffic()}, costs.sharpness) + lastEpilogue;
  if (!plan.isSpecialized() && plan.splits > 1)
    time += costs.clearingCounters +
            costs.perPartial * plan.tile.row * plan.tile.column * plan.splits / 2;
  // Splitting only to even out the last wave seldom pays as well as it promises.
  if (!plan.isSpecialized() && plan.splits > 1 && blocks / plan.splits >= problem.card.smCount)
    time *= costs.needlessSplit;
  // Rows of padding are multiplied too, which takes power.
  time *= 1 + costs.padding * std::max(tile.row - std::max(inside.row, 16), 0) / tile.row;
  // A cluster rounds M up to two tiles. With M open, that costs a wave at some sizes between those
  // at which buckets are chosen.
  if (cluster.row > 1 && m > tile.row * cluster.row && m < problem.largestM)
    time *= costs.coarserSteps;
  // Of two equal plans, the plainer wins.
  return time * (1 + costs.tieBreak * (plan.swapped + (plan.pingpong && tilesPerSm < 2)));
}

double MatmulPlan::cost(int64_t m) const {
  return Estimate(*this, m).cycles() / problem.card.clockHz;
}

/// On an idle card, neighbouring blocks land on neighbouring SMs, which merge their requests to L2.
/// Blocks that start early land wherever an SM falls free. The limits were set for the bare
/// factors: `Estimate` also counts scales, and only the requests that do not merge.
bool MatmulPlan::needsIdleCard(int64_t m) const {
  if (!isSpecialized() || splits > 1 || clusterSize() > 1)
    return false;
  const Card &card = problem.card;
  const MatmulCosts &costs = card.costs->matmul;
  double clocks = card.clockHz * card.smCount, steps = 1.0 * problem.batches * problem.k;
  double aBytes = steps * m * problem.a.memory.elementBits() / 8;
  double columns = 1.0 * problem.n * problem.bs.size();
  double bBytes = steps * columns * problem.op.getRightType().getIntOrFloatBitWidth() / 8;
  double requested = aBytes * llvm::divideCeil(problem.n, resultTile().column) +
                     bBytes * llvm::divideCeil(m, resultTile().row);
  double multiplying = steps * m * columns * problem.elementBytes() * productsPerStep(problem) /
                       (card.tensorFlopsPerClock * clocks);
  return requested / (costs.unmergedBytes * clocks) >
         std::max(multiplying, (aBytes + bBytes) / card.memoryBytesPerSecond) +
             costs.tolerableDelay;
}

} // namespace warpsmith::schedules
