// The matmul cost model: how long a plan takes on a card, from its traffic and its waves.
//
// Times are SM cycles. The constants were fitted together to timings of random shapes on an H100,
// so none is a measurement on its own. Other cards differ by their SMs, tensor rate and bandwidth.

#include "passes/schedules/CostModel.h"
#include "passes/schedules/matmul/MatmulConfig.h"

using namespace warpsmith::tile;

namespace warpsmith::schedules {
namespace {

class Estimate {
public:
  Estimate(const MatmulPlan &plan, int64_t m);

  double cycles() const;

private:
  double multiplying() const;
  double besideScalarWork(double multiplying, double groups) const;
  double sharedTraffic() const;
  double fetching() const;
  double l2Traffic() const;
  double step() const;
  double epilogue() const;
  double dramTraffic() const;
  double busyShare() const { return std::min(busySms / problem.card.smCount, 1.0); }

  const MatmulPlan &plan;
  const MatmulProblem &problem;
  QuantizedWork codes;
  double m;
  /// As M x N: a tile, its part that lies inside the result, and the cluster that multicasts.
  Point tile, inside, cluster;
  /// How many 128-byte lines a stage takes from one row of a factor.
  double lines;
  /// The rows of each factor in a stage, weighted up where they come in narrow panels.
  double aRows, bRows;
  int clusterBlocks;
  double blocks, tilesPerSm, resident, busySms;
};

} // namespace

/// The run of neighbours in memory that one panel of a tile takes, for `rows` rows of `factor`.
static int panelBytes(const MatmulPlan &plan, const Matrix &factor, int rows) {
  int extent = factor.contiguous == Axis::Column ? plan.depth : rows;
  return std::gcd(extent * factor.memory.elementBytes(), 128);
}

Estimate::Estimate(const MatmulPlan &plan, int64_t m)
    : plan(plan), problem(plan.problem), codes(plan), m(m), tile(plan.resultTile()),
      inside{int(std::min<int64_t>(m, tile.row)), int(std::min<int64_t>(problem.n, tile.column))},
      cluster(plan.resultCluster()), lines(plan.depth * problem.elementBytes() / 128.0),
      clusterBlocks(plan.clusterSize() * (plan.isSpecialized() ? plan.splits : 1)) {
  const double narrowPenalty = fitted(1.73);
  auto weight = [&](const Matrix &factor, int rows, QuantizedWork::Share share) {
    if (problem.quantization)
      return share.fetched;
    return panelBytes(plan, factor, rows) < 128 ? narrowPenalty : 1;
  };
  aRows = inside.row * weight(problem.a, tile.row, codes.a);
  bRows = inside.column * problem.bs.size() * weight(problem.bs.front(), tile.column, codes.b);

  blocks = 1.0 * problem.batches * plan.splits *
           llvm::alignTo(llvm::divideCeil(m, tile.row), cluster.row) *
           llvm::alignTo(llvm::divideCeil(problem.n, tile.column), cluster.column);
  double sms = problem.card.smCount;
  if (clusterBlocks > 2)
    sms = std::max(std::floor(sms * shareForLargeClusters / clusterBlocks), 1.0) * clusterBlocks;
  tilesPerSm = std::ceil(blocks / sms);
  resident = std::min<double>(tilesPerSm, plan.blocksPerSm);
  busySms = blocks / tilesPerSm;
}

//===----------------------------------------------------------------------===//
// One stage of the main loop
//===----------------------------------------------------------------------===//

double Estimate::multiplying() const {
  constexpr double fastestMmaSync = 2700;
  const double wgmmaScale = fitted(0.946), loneGroupGap = fitted(8.32);
  const double barrier = fitted(92.1), ringWait = fitted(166), perCopy = fitted(6.41);
  const double exposedLoads = fitted(0.328);
  double products = problem.splitsFactors() ? 3 : 1;
  double flops = products / codes.speed * plan.tile.row * plan.tile.column * plan.depth *
                 problem.elementBytes();
  double rate = problem.card.tensorFlopsPerClock;
  double groups = plan.tileWarps() * resident / warpsPerWarpgroup;
  if (plan.style == MatmulStyle::Wgmma) {
    // A group that applies a prologue leaves the tensor cores to the others meanwhile.
    double idle = problem.op.getPrologue() ? 1 / groups : 0;
    if (problem.quantization)
      return besideScalarWork(flops / rate * wgmmaScale, groups);
    return flops / rate * (wgmmaScale + idle) + (groups <= 1 ? loneGroupGap : 0);
  }

  double time =
      flops / std::min(rate, fastestMmaSync) + exposedLoads * sharedTraffic() * products / groups;
  if (problem.quantization)
    time = besideScalarWork(time, groups);
  if (plan.isSpecialized())
    return time + ringWait / resident;
  auto copies = [&](const Side &side) {
    int bytes = side.factors.front().alignment() * side.factors.front().memory.elementBytes();
    return side.rows() * lines * (side.isOfA ? codes.a : codes.b).stored * 128 / (bytes * warpSize);
  };
  return time + barrier / resident + perCopy * (copies(plan.left()) + copies(plan.right()));
}

/// A group takes turns at multiplying and at widening or promoting, and others fill the gaps.
double Estimate::besideScalarWork(double multiplying, double groups) const {
  constexpr double wgmmaLatency = 150;
  double alone = multiplying + codes.scalarCycles +
                 (plan.style == MatmulStyle::Wgmma ? wgmmaLatency * groups / resident : 0);
  return slowest({multiplying, codes.scalarCycles, alone / std::max(groups, 1.0)}, /*sharpness=*/4);
}

double Estimate::sharedTraffic() const {
  const double perRead = fitted(0.905), perWrite = fitted(0.0934);
  auto [rows, columns] = plan.tile;
  double left = rows * (plan.swapped ? codes.b : codes.a).stored;
  double right = columns * (plan.swapped ? codes.a : codes.b).stored;
  double reads = plan.style == MatmulStyle::Wgmma
                     ? left + rows / 64.0 * right
                     : left * plan.warps.column + right * plan.warps.row;
  return (perRead * reads + perWrite * (left + right)) * lines;
}

/// What one SM can take in. Multicast saves none of that, and holds its blocks in step.
double Estimate::fetching() const {
  const double perLine = fitted(1.2), perCopiedLine = fitted(1.61), perLineOutside = fitted(4.15);
  const double perBox = fitted(9.77);
  const double sharingB = fitted(1.14), sharingA = fitted(1.42), splitting = fitted(1.06);
  if (!plan.isSpecialized())
    return (aRows + bRows) * lines * perCopiedLine;

  double slowdown = cluster.row > 1      ? sharingB
                    : cluster.column > 1 ? sharingA
                    : plan.splits > 1    ? splitting
                                         : 1;
  // Over several waves, a tall A keeps arriving from DRAM, which is slower to take in.
  const double streamingA = fitted(0.5);
  if (tilesPerSm > 1)
    slowdown *= 1 + streamingA * m / (m + problem.n * problem.bs.size());
  auto outside = [&](Axis axis, int64_t extent) -> double {
    int64_t span = tile[axis] * cluster[axis];
    return problem.canMoveTilesAlong(axis)
               ? tile[axis] - inside[axis]
               : std::min<int64_t>(llvm::alignTo(extent, span) - extent, tile[axis]);
  };
  auto boxes = [&](const Matrix &factor, int rows) {
    return factor.contiguous == Axis::Column
               ? std::max(lines, 1.0)
               : rows * problem.elementBytes() / double(panelBytes(plan, factor, rows));
  };
  double factors = problem.bs.size();
  return lines * ((aRows + bRows) * perLine * slowdown +
                  (outside(Axis::Row, m) + factors * outside(Axis::Column, problem.n)) *
                      perLineOutside) +
         perBox * (boxes(problem.a, tile.row) + factors * boxes(problem.bs.front(), tile.column));
}

/// Without a cluster, neighbouring blocks ask for one factor's lines together, and few of those
/// requests reach L2.
double Estimate::l2Traffic() const {
  const double perLine = fitted(2.74), unmerged = fitted(0.152);
  double a = aRows / cluster.column, b = bRows / cluster.row;
  if (plan.splits == 1 && plan.clusterSize() == 1)
    (m > tile.row ? b : a) *= unmerged;
  return (a + b) * lines * perLine * busyShare();
}

double Estimate::step() const {
  const double latency = fitted(1610), clusterLatency = fitted(234), shortest = fitted(105);
  // Traffic costs power, and so clock speed, even where it is hidden.
  const double requestPower = fitted(0.277), sharedPower = fitted(0.0401);
  double waiting = (latency + (plan.clusterSize() > 1) * clusterLatency) / (plan.stages - 1);
  double shared = sharedTraffic();
  double requested =
      1.0 * inside.row / cluster.column + 1.0 * inside.column * problem.bs.size() / cluster.row;
  return slowest({multiplying(), shared, fetching(), l2Traffic(), waiting / resident,
                  shortest / resident},
                 /*sharpness=*/6) +
         requestPower * requested * lines * busyShare() + sharedPower * shared;
}

//===----------------------------------------------------------------------===//
// The whole kernel
//===----------------------------------------------------------------------===//

/// For each partial sum that goes through memory.
static double perPartial() { return fitted(0.124); }

double Estimate::epilogue() const {
  const double fixed = fitted(141), perInstruction = fitted(0.00909), perRegister = fitted(2.25);
  const double perStoredByte = fitted(0.0327), whenAllStore = fitted(0.0139);
  const double perNarrowPanel = fitted(0.0407);
  const double perLoadedByte = fitted(0.0384), transposedLoads = fitted(1.46);
  const double exchange = fitted(1570), perExchanged = fitted(0.294);
  const double perNarrowShare = fitted(0.125);
  double sums = plan.tile.row * plan.tile.column;
  double elements = 1.0 * tile.row * tile.column / (plan.isSpecialized() ? plan.splits : 1);
  double threads = plan.tileWarps() * warpSize;

  double storing = problem.storedBytes * (perStoredByte + whenAllStore * busyShare()) *
                   (1 + perNarrowPanel * (64.0 / std::gcd(tile.column, 64) - 1));
  double loading = problem.loadedBytes * perLoadedByte * (plan.swapped ? transposedLoads : 1);
  double time = fixed + elements * ((storing + loading) * inside.row / tile.row +
                                    perInstruction * problem.epilogueInstructions +
                                    perRegister * problem.bs.size() / threads);
  if (plan.splits == 1)
    return time;
  if (!plan.isSpecialized())
    return time + perPartial() * sums;
  double narrowness = 32.0 / std::gcd(tile.column / plan.splits, 32) - 1;
  return time + exchange + perExchanged * sums * (1 + perNarrowShare * narrowness);
}

double Estimate::dramTraffic() const {
  constexpr double l2KeepsAllBelow = 0.4;
  const double efficiency = fitted(0.96), missRate = fitted(0.258), perPartialByte = fitted(2.91);
  // What keeps a stream a few percent under that efficiency.
  const double shortRuns = fitted(0.03), idleSms = fitted(0.0495), turnTaking = fitted(0.016);
  const double noMulticast = fitted(0.0309);
  const Card &card = problem.card;
  double columns = 1.0 * problem.n * problem.bs.size(), line = problem.k * problem.elementBytes();
  double factors = (m * codes.a.stored + columns * codes.b.stored) * line;

  // Each wave reads the factors of a nearly square patch of the result.
  double patch = busySms * resident * plan.tile.row * plan.tile.column / plan.splits;
  double height = std::min(std::sqrt(patch), m), width = std::min(patch / height, columns);
  double swept = std::ceil(tilesPerSm / plan.blocksPerSm) *
                 (height * codes.a.stored + width * codes.b.stored) * line;
  double bytes = problem.batches * factors;
  bytes += missRate * std::clamp(factors / card.l2Bytes - l2KeepsAllBelow, 0.0, 1.0) *
           std::max(swept - bytes, 0.0);

  // The last wave's share is in its epilogue.
  bytes += problem.batches * m * problem.n * (problem.loadedBytes + problem.storedBytes) *
           (1 - 1 / tilesPerSm);
  if (!plan.isSpecialized() && plan.splits > 1)
    bytes += perPartialByte * blocks * plan.tile.row * plan.tile.column * sizeof(float);
  bytes *= 1 + shortRuns / lines + idleSms * (1 - busyShare()) + turnTaking * plan.pingpong +
           noMulticast * (plan.clusterSize() == 1);
  return bytes / (efficiency * card.memoryBytesPerSecond) * card.clockHz;
}

double Estimate::cycles() const {
  const double launch = fitted(4310), clusterLaunch = fitted(232), clearingCounters = fitted(8340);
  const double newBlock = fitted(982), handOver = fitted(186), sharingSlowdown = fitted(1.24);
  constexpr double tieBreak = 0.004;
  const double needlessSplit = fitted(1.1);
  double mainLoop = llvm::divideCeil(problem.k, plan.depth * plan.splits) * step();
  double lastEpilogue = epilogue();

  bool isPersistent = plan.isSpecialized() && plan.splits == 1;
  double betweenTiles = lastEpilogue + (isPersistent ? 0 : newBlock);
  if (plan.pingpong || resident > 1)
    betweenTiles = std::max(betweenTiles * sharingSlowdown - mainLoop, 0.0) + handOver;
  if (!plan.pingpong)
    lastEpilogue *= std::sqrt(resident);

  double computing = tilesPerSm * mainLoop + (tilesPerSm - 1) * betweenTiles;
  double time = launch + (clusterBlocks > 1) * clusterLaunch +
                slowest({computing, dramTraffic()}, /*sharpness=*/3) + lastEpilogue;
  if (!plan.isSpecialized() && plan.splits > 1)
    time += clearingCounters + perPartial() * plan.tile.row * plan.tile.column * plan.splits / 2;
  // Splitting only to even out the last wave seldom pays as well as it promises.
  if (plan.splits > 1 && blocks / plan.splits >= problem.card.smCount)
    time *= needlessSplit;
  // Of two equal plans, the plainer wins.
  return time * (1 + tieBreak * (plan.swapped + (plan.pingpong && tilesPerSm < 2)));
}

double MatmulPlan::cost(int64_t m) const {
  return Estimate(*this, m).cycles() / problem.card.clockHz;
}

} // namespace warpsmith::schedules
