#include "passes/schedules/matmul/TileOrder.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace warpsmith::tile;

namespace warpsmith::schedules {

namespace {

/// How the height of a band follows from the number of rows.
struct BandRule {
  BandRule(const MatmulProblem &problem, Point tile, Point cluster);

  int64_t heightFor(int64_t rows) const { return std::min(rows, high) <= fewRows ? low : high; }

  int64_t high, low, fewRows = 0;
  /// The rows that the last band takes on top. In a band of their own, their blocks would share
  /// nothing of B, fall behind, and then read it from DRAM again.
  int64_t slack = 0;
};

} // namespace

BandRule::BandRule(const MatmulProblem &problem, Point tile, Point cluster) {
  double side = std::sqrt(1.0 * problem.card.smCount * tile.row * tile.column * problem.bs.size());
  high = low = llvm::PowerOf2Ceil(std::max(0.75 * side / (tile.row * cluster.row), 1.0));
  // Where a wave takes in whole bands anyway, low ones let the card merge the requests of
  // neighbouring SMs. Clusters are dealt out to distant SMs.
  if (cluster != Point{1, 1})
    return;
  low = std::min<int64_t>(high, TileOrder::neighbours);
  int64_t columns = std::max<int64_t>(llvm::divideCeil(problem.n, tile.column), 1);
  fewRows = 3 * problem.card.smCount / (2 * columns);
  if (problem.isPlain)
    slack = low == TileOrder::neighbours ? 2 : 0;
  else
    high = low = heightFor(llvm::divideCeil(problem.largestM, tile.row));
}

TileOrder::Bands TileOrder::bandsOf(const MatmulProblem &problem, Point tile, Point cluster,
                                    int64_t rows) {
  BandRule rule(problem, tile, cluster);
  int64_t full = rule.heightFor(rows);
  return {full, rows - std::max<int64_t>(rows - rule.slack - 1, 0) / full * full};
}

TileOrder::TileOrder(const MatmulProblem &problem, Point tile, Point cluster, bool staysInside)
    : problem(problem), tile(tile), cluster(cluster), staysInside(staysInside),
      batches(problem.runs ? problem.runs->most() : product(problem.op.getBatch())),
      rows(ceilDiv(problem.runs ? problem.runs->longest() : problem.op.getM(),
                   tile.row * cluster.row)),
      columns(ceilDiv(problem.op.getN(), tile.column * cluster.column)) {}

Dim TileOrder::fetchCount(KernelBuilder &kernel) const {
  return problem.runs ? problem.runs->fetchCount(kernel) * rows * columns : count();
}

void TileOrder::forEach(KernelBuilder &kernel, bool alternating,
                        llvm::function_ref<void(const TilePlace &)> body) const {
  kernel.requireFitsI32(count());
  kernel.work(fetchCount(kernel), alternating, [&](Dim item) { body(place(kernel, item)); });
}

void TileOrder::leaveIfSurplus(KernelBuilder &kernel, const Dim &item) const {
  if (Dim actual = fetchCount(kernel); actual != count())
    LeaveOp::create(kernel, kernel.indices.isNonNegative(item - actual));
}

Span TileOrder::spanOf(KernelBuilder &kernel, Axis axis, const Dim &index) const {
  Dim extent = axis == Axis::Row ? problem.op.getM() : problem.op.getN();
  int size = tile[axis];
  Span span = Span::ofTile(index * size, extent, size * cluster[axis]);
  if (!staysInside || !span.mayOverhang || !problem.canMoveTilesAlong(axis))
    return span;
  // Counted in units, the origin keeps a known alignment.
  int unit = std::gcd(extent.knownDivisor(), size);
  Dim last = max(floorDiv(extent, unit) - size / unit, 0);
  return {unit * kernel.indices.let(min(index * (size / unit), last), last + 1), extent,
          /*mayOverhang=*/problem.ranges.bounds(extent).lo < size};
}

/// For bands of a fixed height, of which the last may be lower.
std::pair<Dim, Dim> TileOrder::locateInEvenBands(Indices &indices, const Dim &item) const {
  int64_t mostRows = problem.ranges.bounds(rows).hi;
  Dim firstRow = 0, height = rows, inBand = item;
  if (int64_t full = bandsOf(problem, tile, cluster, mostRows).full; mostRows > full) {
    firstRow = full * indices.let(floorDiv(item, full * columns), ceilDiv(rows, full));
    inBand = indices.let(item - firstRow * columns, full * columns);
    height = rows.knownDivisor() % full ? indices.let(min(rows - firstRow, full), full + 1) : full;
  }
  Dim column = indices.let(floorDiv(inBand, height), min(columns, INT32_MAX / tile.column));
  return {indices.let(firstRow + inBand - column * height, min(rows, INT32_MAX / tile.row)),
          column};
}

std::pair<Dim, Dim> TileOrder::locate(Indices &indices, const Dim &item) const {
  BandRule rule(problem, tile, cluster);
  std::optional<int64_t> known = rows.getConstant();
  if (!problem.isPlain ||
      (known && bandsOf(problem, tile, cluster, *known).last <= rule.heightFor(*known)))
    return locateInEvenBands(indices, item);

  // The host works out the bands, as a build for that M would. Its reciprocals spare the divisions
  // on the way to the first copy.
  llvm::SaveAndRestore reciprocals(indices.usesReciprocals, true);
  Dim isHigh = rule.high > rule.fewRows ? min(floorDiv(rows, rule.fewRows + 1), 1) : 0;
  Dim full = max(rule.low + (rule.high - rule.low) * isHigh, 1);
  Dim lastBand = floorDiv(max(rows - rule.slack - 1, 0), full);
  Dim lastHeight = max(rows - lastBand * full, 1);
  Dim band = indices.let(min(floorDiv(item, full * columns), lastBand), lastBand + 1);
  Dim inBand = indices.let(item - band * full * columns, rows * columns);
  Dim isLast = indices.let(max(band + 1 - lastBand, 0), 2);
  Dim column =
      indices.let(isLast * floorDiv(inBand, lastHeight) + (1 - isLast) * floorDiv(inBand, full),
                  min(columns, INT32_MAX / tile.column));
  Dim height = full + isLast * (lastHeight - full);
  return {indices.let(band * full + inBand - column * height, min(rows, INT32_MAX / tile.row)),
          column};
}

TilePlace TileOrder::place(KernelBuilder &kernel, const Dim &item) const {
  Indices &indices = kernel.indices;
  kernel.requireFitsI32(problem.op.getM());
  kernel.requireFitsI32(problem.op.getN());

  Dim perBatch = rows * columns;
  Dim batch = 0, inBatch = item;
  if (batches != 1 && problem.sharesImages() && columns == 1) {
    inBatch = indices.let(floorDiv(item, batches), perBatch);
    batch = indices.let(item - inBatch * batches, batches);
  } else {
    batch = batches == 1 ? 0 : indices.let(floorDiv(item, perBatch), batches);
    inBatch = indices.let(item - batch * perBatch, perBatch);
  }
  auto [row, column] = locate(indices, inBatch);
  if (cluster.row > 1)
    row = row * cluster.row + kernel.rank();
  if (cluster.column > 1)
    column = column * cluster.column + kernel.rank();
  if (problem.runs) {
    auto [span, group] = problem.runs->fetch(kernel, batch);
    return {.m = span + row * tile.row, .n = spanOf(kernel, Axis::Column, column), .group = group};
  }
  TilePlace place{.batch = Indices::delinearize(batch, problem.op.getBatch()),
                  .m = spanOf(kernel, Axis::Row, row),
                  .n = spanOf(kernel, Axis::Column, column)};
  for (auto [coordinate, extent] : llvm::zip_equal(place.batch, problem.op.getBatch()))
    coordinate = indices.let(coordinate, extent);
  return place;
}

} // namespace warpsmith::schedules
