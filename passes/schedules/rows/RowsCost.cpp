// The cost model of the rows schedule. Times are SM cycles. The constants are in arch-tables/cost.

#include "passes/schedules/CostModel.h"
#include "passes/schedules/rows/RowsConfig.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

RowsWork::RowsWork(const Problem &problem) {
  ArrayRef<Dim> domain = problem.op.getDomain();
  graph::RowUniformity uniformity(problem.op);
  Interval rows = problem.ranges.bounds(product(domain.drop_back()));
  for (int64_t sample : {16, 512, 16384})
    rowCounts.push_back(std::max<int64_t>(std::clamp(sample, rows.lo, rows.hi), 1));
  rowCounts.erase(llvm::unique(rowCounts), rowCounts.end());
  auto access = [&](auto op) {
    int size = llvm::divideCeil(op.getTensorType().getElementType().getIntOrFloatBitWidth(), 8);
    narrowestBytes = std::min(narrowestBytes, size);
    // What every row reads alike stays in the cache.
    if (domain.size() == 1 || op.getExtra() ||
        op.getOffset().substituteCoordinate(domain.size() - 1, 0).hasCoordinates()) {
      bytes += size;
      loads += std::is_same_v<decltype(op), graph::LoadOp>;
    }
  };
  for (Operation &op : *problem.op.getBody()) {
    reductions += isa<graph::RowReduceOp>(op);
    scans |= isa<graph::RowScanOp>(op);
    if (uniformity.isRowUniform(&op)) {
      storesOnceARow |= isa<graph::StoreOp>(op) && domain.back() != 1;
      continue;
    }
    ++instructions;
    if (auto load = dyn_cast<graph::LoadOp>(op))
      access(load);
    else if (auto store = dyn_cast<graph::StoreOp>(op))
      access(store);
  }
}

int RowsWork::registersNeeded(const RowsConfig &config) const {
  int elements = config.vector * config.repeats;
  return 24 + elements * (config.form == RowsForm::Looped ? 2 : 1) + elements * loads / 4;
}

/// The slowest of memory, instruction issue and latency; the others add a little, which settles
/// ties in favour of the configuration with the most to spare.
static double costOf(const Problem &problem, const RowsWork &work, const RowsConfig &config,
                     int64_t rows, int64_t length) {
  constexpr double sectorBytes = 32;
  const Card &card = problem.card;
  const RowsCosts &costs = card.costs->rows;
  Point tile = config.tile();
  double columnTiles = llvm::divideCeil(std::max<int64_t>(length, 1), tile.column);
  bool loops = config.form == RowsForm::Looped;
  double blocks = llvm::divideCeil(rows, tile.row) * (loops ? 1 : columnTiles);
  double passes = loops ? work.reductions + 1 : 1, steps = loops ? passes * columnTiles : 1;

  double perThread =
      steps * config.repeats * (costs.perAccess + config.vector * work.instructions / passes) +
      costs.perThread + work.reductions * 2 * llvm::Log2_32(config.threadsPerRow);
  double issue = std::ceil(blocks / card.smCount) * perThread * config.warps / 4;

  int resident = problem.target.blocksPerSm({config.threads(), work.registersNeeded(config), 0});
  double waves = std::max(blocks / (card.smCount * resident), 1.0);
  double barriers = config.threadsPerRow > warpSize ? work.reductions : 0;
  double latency = waves * (costs.newBlock + steps * costs.loadLatency + barriers * costs.barrier +
                            4 * perThread);

  double together =
      std::min<double>(config.threadsPerRow * config.vector, length) * work.narrowestBytes;
  double waste = together < length * work.narrowestBytes
                     ? std::max(2 * sectorBytes / together, 1.0) + costs.runBytes / together
                     : 1;
  waste *= 1 + costs.accessBytes / (config.vector * work.narrowestBytes);
  // While a block reduces, it has no loads in flight; one a thread is too few to make up for that.
  if (work.reductions && config.repeats < 3)
    waste *= 1 + costs.loneLoad / (config.repeats * config.repeats);
  double memory = double(rows) * length * work.bytes * waste *
                  (1 + (passes - 1) * costs.laterPass) / card.memoryBytesPerSecond * card.clockHz;
  return (costs.launch + std::max({memory, issue, latency}) +
          costs.hiddenShare * (memory + issue + latency)) /
         card.clockHz;
}

double RowsWork::cost(const Problem &problem, const RowsConfig &config, int64_t length) const {
  return meanOver(rowCounts,
                  [&](int64_t rows) { return costOf(problem, *this, config, rows, length); });
}

} // namespace warpsmith::schedules
