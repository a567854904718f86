// The matmul cost model: how long a plan takes on a card, from its traffic and its waves.
//
// Times are SM cycles. The constants are in arch-tables/cost, with their units and meanings.

#include "passes/schedules/CostModel.h"
#include "passes/schedules/matmul/TailWork.h"

using namespace warpsmith::tile;

namespace warpsmith::schedules {
namespace {

/// The shares of the requests for A and for B that reach L2.
struct Shares {
  double a, b;
};

/// A factor's bytes with its scales, and the time to copy them, relative to an unquantised one's.
struct Volume {
  double stored, fetched;
};

class Estimate {
public:
  Estimate(const MatmulPlan &plan, int64_t rows);

  double cycles() const;

private:
  Volume volumeOf(bool isOfA) const;
  Traffic trafficOf(Axis axis) const;
  double slowdown() const;
  double scalarInstructions() const;
  double multiplying(double shared, double copying) const;
  Shares unmerged() const;
  double l2Traffic(const Traffic &a, const Traffic &b) const;
  double step() const;
  double sharedReads(const Traffic &a, const Traffic &b) const;
  double requestedRows() const;
  double epilogue(bool isLast) const;
  double addingTail() const;
  double energy() const;
  double dramTraffic() const;
  /// Whether it starts while the kernel before it still runs.
  bool overlaps() const {
    return problem.isFedByKernel && problem.target.has(Feature::GridDependency);
  }
  double busyShare() const { return std::min(busySms / problem.card.smCount, 1.0); }

  const MatmulPlan &plan;
  const MatmulProblem &problem;
  const MatmulCosts &costs;
  /// With groups, the batch is the runs and M their length.
  Runs::Expected batch;
  double m;
  /// As M x N: a tile, its part that lies inside the result, and the cluster that multicasts.
  Point tile, inside, cluster;
  /// How many 128-byte lines a stage takes from one row of a factor.
  double lines;
  Volume aVolume, bVolume;
  int clusterBlocks;
  double blocks, tilesPerSm, resident, busySms;
  /// Absent unless tiles are cut. The busiest SM then does only part of its last tile.
  std::optional<Tail<int64_t>> tail;
  double waves;
};

} // namespace

/// The contiguous bytes in one row of a panel, in a tile of `rows` rows of `factor`.
static int panelBytes(const MatmulPlan &plan, const Matrix &factor, int rows) {
  int extent = factor.contiguous == Axis::Column
                   ? std::gcd(plan.depth, factor.source->widestPanel(factor))
                   : rows;
  return std::gcd(extent * factor.memory.elementBytes(), 128);
}

Estimate::Estimate(const MatmulPlan &plan, int64_t rows)
    : plan(plan), problem(plan.problem), costs(problem.costs()),
      batch(problem.runs ? problem.runs->expect(rows)
                         : Runs::Expected{double(problem.batches), double(problem.batches), rows}),
      m(batch.longest), tile(plan.resultTile()),
      inside{int(std::min<int64_t>(m, tile.row)), int(std::min<int64_t>(problem.n, tile.column))},
      cluster(plan.resultCluster()), lines(plan.depth * problem.elementBytes() / 128.0),
      aVolume(volumeOf(/*isOfA=*/true)), bVolume(volumeOf(/*isOfA=*/false)),
      clusterBlocks(plan.clusterSize() * (plan.splitsInCluster ? plan.splits : 1)) {
  blocks = batch.runs * plan.splits *
           llvm::alignTo(llvm::divideCeil(batch.longest, tile.row), cluster.row) *
           llvm::alignTo(llvm::divideCeil(problem.n, tile.column), cluster.column);
  double sms = problem.card.smCount;
  if (clusterBlocks == 3)
    sms *= costs.oddClusterShare;
  if (clusterBlocks > 2)
    sms = std::max(std::floor(sms * problem.card.costs->largeClusterShare / clusterBlocks), 1.0) *
          clusterBlocks;
  tilesPerSm = std::ceil(blocks / sms);
  resident = std::min<double>(tilesPerSm, plan.blocksPerSm);
  waves = tilesPerSm;
  if (plan.cutsTail && tail.emplace(plan.tailAt(rows)).tiles == 0)
    tail.reset();
  if (tail)
    waves -= 1 - 1.0 * llvm::divideCeil(tail->steps - tail->rest(), tail->parts) / tail->steps;
  busySms = blocks / waves;
}

//===----------------------------------------------------------------------===//
// One stage of the main loop
//===----------------------------------------------------------------------===//

Volume Estimate::volumeOf(bool isOfA) const {
  if (!problem.quantization) {
    bool isShallow = (isOfA ? problem.a : problem.bs[0]).contiguous == Axis::Column && lines < 1;
    return {1, isShallow ? costs.shallowPenalty : 1};
  }
  Volume volume{0, 0};
  for (const Side &side : plan.sides()) {
    if (side.isOfA != isOfA)
      continue;
    const Matrix &matrix = side.factors.front();
    double own = matrix.columnsFor(plan.depth) * matrix.memory.elementBytes() / 128.0;
    volume.stored += 1.0 * matrix.memory.elementBytes() / matrix.span / problem.elementBytes();
    volume.fetched += std::max(own, costs.requestShare + (1 - costs.requestShare) * own) / lines;
  }
  return volume;
}

/// A's traffic for the result's rows, and B's for its columns.
Traffic Estimate::trafficOf(Axis axis) const {
  bool isA = axis == Axis::Row;
  const Matrix &factor = isA ? problem.a : problem.bs.front();
  Volume volume = isA ? aVolume : bVolume;
  int size = tile[axis], count = isA ? 1 : problem.bs.size(), sharers = cluster[otherAxis(axis)];
  if (plan.isPaired() && sharers > 1)
    volume = {volume.stored / sharers, volume.fetched / sharers};
  int panel = panelBytes(plan, factor, size);
  bool isAlongK = factor.contiguous == Axis::Column;

  double outside = size - inside[axis];
  if (int64_t extent = isA ? m : problem.n; !problem.canMoveTilesAlong(axis) && extent > size) {
    // Only the tiles at the edge are slow, and an SM that takes several gets others too.
    outside = std::min<int64_t>(llvm::alignTo(extent, size * cluster[axis]) - extent, size) /
              (1 + costs.laterWaves * (tilesPerSm - 1));
  }
  double partial = isAlongK && problem.k * problem.elementBytes() < std::min(lines, 1.0) * 128;
  if (graph::WindowAttr window = factor.window)
    partial = window.getChannels() < window.getSlots() ? 1.0 * plan.depth / window.getSlots() : 0;
  return {.matrix = factor,
          .straddles = isA ? problem.aStraddles : problem.bStraddles,
          .lines = lines,
          .rows = inside[axis] * count * volume.fetched,
          .storedRows = size * count * volume.stored,
          .panels = count * (isAlongK ? std::max(lines * 128 / panel, 1.0)
                                      : 1.0 * size * problem.elementBytes() / panel),
          .narrowness = problem.quantization ? 0 : 128.0 / panel - 1,
          .outsideRows = count * std::min(outside, 1.0 * size / sharers) *
                         (sharers > 1 ? costs.outsideShared : 1),
          .partialPanels = partial,
          .sharers = plan.isPaired() ? 1 : sharers,
          .slowdown = slowdown()};
}

/// A cluster holds its blocks in step. A factor that few tiles share comes from DRAM: B under few
/// rows, and a tall A over several waves.
double Estimate::slowdown() const {
  double factor = cluster.row > 1      ? costs.sharingB
                  : cluster.column > 1 ? costs.sharingA
                  : plan.splits > 1    ? costs.splitting
                                       : 1;
  factor += costs.streamingB / std::ceil(m / tile.row);
  if (tilesPerSm > 1)
    factor += (plan.clusterSize() > 1 ? costs.multicastA : costs.streamingA) * problem.aDensity *
              m / (m + problem.n * problem.bs.size());
  return factor;
}

/// The instructions that widen a stage's codes or promote its sums.
double Estimate::scalarInstructions() const {
  const Quantization &codes = *problem.quantization;
  if (!problem.widensCodes())
    return codes.promotes * plan.tile.row * plan.tile.column *
           llvm::divideCeil(plan.depth, promotedDepth);
  double perWord = (codes.rightType.isInteger() ? costs.widenInteger : costs.widenFloat) +
                   (codes.block == 16 ? costs.widenSmallBlocks : 0) + !codes.rightZeros.empty();
  // With mma.sync, each warp widens its own copy of what it multiplies.
  double rows = 0;
  for (const Side &side : {plan.left(), plan.right()})
    if (side.factors.front().memory.elementBytes() == 1)
      rows += side.rows() * (side.isLeft ? plan.warps.column : plan.warps.row);
  return rows * plan.depth * problem.elementBytes() / bytesPerRegister * perWord;
}

/// The consumers' time. They may wait for `shared` memory, and spend some on `copying`.
double Estimate::multiplying(double shared, double copying) const {
  double flops = 1.0 * problem.needs.products() * plan.tile.row * plan.tile.column * plan.depth *
                 problem.elementBytes();
  double groups = plan.tileWarps() * resident / warpsPerWarpgroup;
  bool isQuantized = problem.quantization.has_value(), runsAhead = plan.mma.isAsynchronous;
  double time =
      plan.mma.cycles(problem, {problem.needs, plan.tile, isQuantized, flops, shared, groups});
  if (isQuantized && !plan.mma.usesTensorMemory) {
    constexpr double lanesPerCycle = 128;
    double scalar = scalarInstructions() / lanesPerCycle;
    // A group takes turns at multiplying and at widening or promoting, and others fill the gaps.
    double alone = time + scalar + (runsAhead ? costs.wgmmaLatency * groups / resident : 0);
    time = slowest({time, scalar, alone / std::max(groups, 1.0)}, /*sharpness=*/4);
  }
  return runsAhead ? time : time + plan.waitCycles(costs) / resident + copying;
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
    if (height % TileOrder::neighbours)
      return {costs.oddBandA, costs.oddBandB};
    return {costs.otherBandA, costs.otherBandB};
  }
}

Shares Estimate::unmerged() const {
  if (plan.splits > 1)
    return {costs.splitA, costs.splitB};
  if (plan.clusterSize() > 1)
    return {1, 1};
  int64_t rows = std::ceil(m / tile.row);
  auto [full, last] = TileOrder::bandsOf(problem, tile, cluster, rows);
  Shares whole = unmergedInBand(costs, full), rest = unmergedInBand(costs, last);
  double inRest = 1.0 * last / rows;
  // Blocks drift apart over several waves, over a long depth, and where fetches are uneven.
  constexpr double longDepth = 8192;
  double drift = costs.drift * (1 - 1 / tilesPerSm) +
                 costs.depthDrift * problem.k / (problem.k + longDepth) +
                 costs.straddlingDrift * problem.aStraddles.lines;
  auto mix = [&](double inWhole, double other) {
    return std::lerp(std::lerp(inWhole, other, inRest), 1.0, drift);
  };
  double lonely = costs.fewColumns / std::max<int64_t>(llvm::divideCeil(problem.n, tile.column), 1);
  return {mix(whole.a, rest.a) + lonely, mix(whole.b, rest.b)};
}

double Estimate::l2Traffic(const Traffic &a, const Traffic &b) const {
  auto requestsOf = [&](const Traffic &factor, double share) {
    return factor.rows / factor.sharers *
           (share + factor.straddles.cost(costs.l2AcrossLines, costs.l2AcrossSectors));
  };
  Shares shares = unmerged();
  if (a.matrix.window)
    shares.a += costs.windowRequests;
  double requests = requestsOf(a, shares.a) + requestsOf(b, shares.b);
  // With few columns of tiles, much of A has to be brought in first.
  requests += costs.l2Miss * problem.aDensity * a.rows / llvm::divideCeil(problem.n, tile.column);
  return requests * lines * costs.l2Line * busyShare();
}

/// The rows of a stage that the tensor cores read from shared memory.
double Estimate::sharedReads(const Traffic &a, const Traffic &b) const {
  double left = (plan.swapped ? b : a).storedRows, right = (plan.swapped ? a : b).storedRows;
  return left * plan.warps.column + right * plan.mma.rightReads(plan.tile.row, plan.warps);
}

/// The rows of a stage that one block asks L2 for.
double Estimate::requestedRows() const {
  return 1.0 * inside.row / cluster.column + 1.0 * inside.column * problem.bs.size() / cluster.row;
}

double Estimate::step() const {
  Traffic a = trafficOf(Axis::Row), b = trafficOf(Axis::Column);
  CopyCycles ofA = a.matrix.source->cost(a, costs), ofB = b.matrix.source->cost(b, costs);
  double shared =
      (costs.sharedRead * sharedReads(a, b) + costs.sharedWrite * (a.storedRows + b.storedRows)) *
      lines;
  double waiting =
      (costs.latency + (plan.clusterSize() > 1) * costs.clusterLatency) / (plan.stages - 1);
  double tensorCores =
      multiplying(shared, ofA.ofConsumers + ofB.ofConsumers) * (1 + costs.busyPower * busyShare());
  // Traffic costs power, and so clock speed, even where it is hidden.
  return slowest({tensorCores, shared, ofA.fetching + ofB.fetching, ofA.issuing + ofB.issuing,
                  l2Traffic(a, b), waiting / resident, costs.shortestStep / resident},
                 costs.stepSharpness) +
         costs.requestPower * requestedRows() * lines * busyShare() + costs.sharedPower * shared;
}

//===----------------------------------------------------------------------===//
// The whole kernel
//===----------------------------------------------------------------------===//

double Estimate::epilogue(bool isLast) const {
  double sums = plan.tile.row * plan.tile.column;
  double elements = 1.0 * tile.row * tile.column / (plan.splitsInCluster ? plan.splits : 1);
  double threads = plan.tileWarps() * warpSize;

  double crowded = costs.whenAllStore * busyShare() * (isLast ? 1 : costs.betweenTiles);
  double storing = problem.storedBytes * (costs.storedByte + crowded) *
                   (1 + costs.storeNarrowPanel * (64.0 / std::gcd(tile.column, 64) - 1)) *
                   (1 + costs.storeAcrossLines * problem.resultStraddles.lines);
  // Without whole runs, threads store the results, and the slabs cannot share their tables.
  if (problem.tmaRun && m > tile.row &&
      problem.tmaColumns(plan.resultLayout()) < std::min(problem.tmaRun, 32))
    storing *= costs.brokenRuns;
  double loading =
      problem.loadedBytes * costs.loadedByte * (plan.swapped ? costs.transposedLoads : 1);
  double time = elements * ((storing + loading) * inside.row / tile.row +
                            costs.perInstruction * problem.epilogueInstructions +
                            costs.perRegister * problem.bs.size() / threads);
  // Swapped, each warp adds up the leading sums of all rows.
  if (plan.swapped && !plan.splitsInCluster)
    time +=
        costs.loadedByte * inside.row * problem.leadingTerms * sizeof(float) * plan.groupWarps();
  if (plan.splits == 1)
    return time;
  if (plan.splitsInMemory())
    return time + costs.perPartial * sums;
  double narrowness = 32.0 / std::gcd(tile.column / plan.splits, 32) - 1;
  return time + costs.perPeer * plan.splits +
         costs.perExchanged * sums * (1 + costs.exchangeNarrowShare * narrowness);
}

/// What the tiles that are cut take in place of an epilogue.
double Estimate::addingTail() const {
  double sums = plan.tile.row * plan.tile.column, sms = problem.card.smCount;
  TailPatch patch(plan);
  double rounds = std::ceil(tail->tiles * patch.perTile / (sms * plan.groups)) *
                  llvm::divideCeil(tail->slots(), patch.setsAtOnce);
  return costs.tailPhase + costs.tailRound * rounds +
         sums * (costs.tailStore + costs.tailTraffic * tail->tiles * tail->slots() / sms);
}

/// The time that a card at its power limit needs for the energy that differs between plans: that of
/// traffic, and of the sums that overlapping tiles make twice. An idle SM costs none of it.
double Estimate::energy() const {
  if (costs.energyWeight == 0)
    return 0;
  Traffic a = trafficOf(Axis::Row), b = trafficOf(Axis::Column);
  double tiles = blocks / plan.splits, shared = sharedReads(a, b) + a.storedRows + b.storedRows;
  double traffic = (costs.requestEnergy * requestedRows() + costs.sharedEnergy * shared) * lines;
  double repeated = std::max(tiles * inside.row * inside.column - batch.runs * m * problem.n, 0.0);
  double wasted = 2 * repeated * problem.bs.size() * plan.depth / problem.card.tensorFlopsPerClock;
  return (tiles * traffic + costs.wasteEnergy * wasted) * llvm::divideCeil(problem.k, plan.depth) /
         problem.card.smCount;
}

double Estimate::dramTraffic() const {
  const Card &card = problem.card;
  double columns = 1.0 * problem.n * problem.bs.size(), line = problem.k * problem.elementBytes();
  double ofA = aVolume.stored * problem.aDensity;
  double factors = (m * ofA + columns * bVolume.stored) * line;

  // Each wave reads the factors of a nearly square patch of the result.
  double patch = busySms * resident * inside.row * inside.column * problem.bs.size() / plan.splits;
  double height = std::min(std::sqrt(patch), m), width = std::min(patch / height, columns);
  double swept =
      std::ceil(tilesPerSm / plan.blocksPerSm) * (height * ofA + width * bVolume.stored) * line;
  double bytes =
      batch.runs * factors - (batch.runs - batch.groups) * columns * bVolume.stored * line;
  double excess = std::clamp(factors / card.l2Bytes - costs.l2KeepsAllBelow, 0.0, 1.0);
  bytes += costs.missRate * excess * std::max(swept - bytes, 0.0);
  if (tail)
    bytes += costs.tailReread * excess * line *
             (m * (problem.n > tile.column) + columns * (m > tile.row));
  if (problem.isFedByKernel)
    bytes -= std::min(costs.keptOfA, 1.0) *
             std::min(batch.runs * m * line * ofA, costs.l2KeepsAllBelow * card.l2Bytes);

  // The last wave's share is in its epilogue.
  double written = costs.writtenByte + costs.writtenAlone * (plan.clusterSize() == 1);
  bytes += batch.runs * m * problem.n * (problem.loadedBytes + problem.storedBytes * written) *
           (1 - 1 / tilesPerSm);
  if (plan.splitsInMemory())
    bytes += costs.partialByte * blocks * plan.tile.row * plan.tile.column * sizeof(float);
  const Matrix &b = problem.bs.front();
  bool cutsLines = b.contiguous == Axis::Row && panelBytes(plan, b, tile.column) < 128;
  // Each of these keeps a stream under the full bandwidth.
  bytes *= 1 + costs.shortRuns / lines + costs.idleSms * (1 - busyShare()) +
           costs.partLines * cutsLines + costs.noMulticast * (plan.clusterSize() == 1);
  return costs.dramScale * bytes / card.memoryBytesPerSecond * card.clockHz;
}

double Estimate::cycles() const {
  double stage = step() * (overlaps() && plan.clusterSize() > 1 ? costs.overlappingClusters : 1);
  double mainLoop = llvm::divideCeil(problem.k, plan.depth * plan.splits) * stage;
  double lastEpilogue = epilogue(/*isLast=*/true);

  double betweenTiles = epilogue(/*isLast=*/false) + (plan.isPersistent ? 0 : costs.newBlock);
  if (plan.pingpong || plan.mma.usesTensorMemory || resident > 1)
    betweenTiles =
        std::max(betweenTiles - mainLoop, 0.0) + costs.handOver + costs.unhidden * betweenTiles;
  // Blocks that multicast wait for each other's epilogues.
  if (plan.clusterSize() > 1)
    betweenTiles += costs.inStep * lastEpilogue;
  if (!plan.pingpong && resident > 1)
    lastEpilogue *= costs.crowding * std::sqrt(resident / 2);

  if (tail)
    lastEpilogue = addingTail();

  double computing = waves * mainLoop + (tilesPerSm - 1) * betweenTiles;
  if (tail)
    computing += costs.restLost * stage * tail->rest() / tail->parts;
  double startUp = plan.launchCycles(costs) + (clusterBlocks > 1) * costs.clusterLaunch -
                   overlaps() * costs.hiddenLaunch;
  double time = startUp + costs.firstStage * stage +
                slowest({computing, dramTraffic()}, costs.sharpness) + lastEpilogue;
  if (plan.splitsInMemory())
    time += costs.clearingCounters +
            costs.perPartial * plan.tile.row * plan.tile.column * plan.splits / 2;
  // Splitting only to even out the last wave seldom pays as well as it promises.
  if (plan.splitsInMemory() && blocks / plan.splits >= problem.card.smCount)
    time *= costs.needlessSplit;
  if (problem.runs && inside.row >= 128)
    time *= (plan.pingpong ? costs.groupedPingpong : 1) *
            (cluster.column > 1 ? costs.groupedSharingA : 1);
  // Rows of padding are multiplied too, which takes power.
  time *= 1 + costs.padding * std::max(tile.row - std::max(inside.row, 16), 0) / tile.row;
  // A cluster rounds M up to two tiles. With M open, that costs a wave at some sizes between those
  // at which buckets are chosen.
  if (cluster.row > 1 && m > tile.row * cluster.row && m < problem.largestM)
    time *= costs.coarserSteps;
  // Of two equal plans, the plainer wins.
  int extras = plan.swapped + (plan.pingpong && tilesPerSm < 2) + plan.cutsTail;
  return time * (1 + costs.tieBreak * extras) + costs.energyWeight * energy();
}

double MatmulPlan::cost(int64_t m) const {
  return Estimate(*this, m).cycles() / problem.card.clockHz;
}

/// On an idle card, neighbouring blocks land on neighbouring SMs, which merge their requests to L2.
/// Blocks that start early land wherever an SM falls free. The limits were set for the bare
/// factors: `Estimate` also counts scales, and only the requests that do not merge.
bool MatmulPlan::needsIdleCard(int64_t m) const {
  if (!isPersistent || clusterSize() > 1 || problem.runs)
    return false;
  const Card &card = problem.card;
  const MatmulCosts &costs = problem.costs();
  double clocks = card.clockHz * card.smCount, steps = 1.0 * problem.batches * problem.k;
  double aBytes = steps * m * problem.a.memory.elementBits() / 8;
  double columns = 1.0 * problem.n * problem.bs.size();
  double bBytes = steps * columns * problem.op.getRightType().getIntOrFloatBitWidth() / 8;
  double requested = aBytes * llvm::divideCeil(problem.n, resultTile().column) +
                     bBytes * llvm::divideCeil(m, resultTile().row);
  double multiplying = steps * m * columns * problem.elementBytes() * problem.needs.products() /
                       (card.tensorFlopsPerClock * clocks);
  return requested / (costs.unmergedBytes * clocks) >
         std::max(multiplying, (aBytes * problem.aDensity + bBytes) / card.memoryBytesPerSecond) +
             costs.tolerableDelay;
}

} // namespace warpsmith::schedules
