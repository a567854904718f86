#include "passes/schedules/matmul/TileOrder.h"

using namespace warpsmith::tile;

namespace warpsmith::schedules {

int64_t TileOrder::bandOf(const MatmulProblem &problem, Point tile, Point cluster) {
  double side = std::sqrt(1.0 * problem.card.smCount * tile.row * tile.column * problem.bs.size());
  int64_t band = llvm::PowerOf2Ceil(std::max(0.75 * side / (tile.row * cluster.row), 1.0));
  // Where a wave takes in whole bands anyway, low ones let the card merge the requests of
  // neighbouring SMs. Clusters are dealt out to distant SMs.
  int64_t perBand = std::min<int64_t>(llvm::divideCeil(problem.largestM, tile.row), band) *
                    llvm::divideCeil(problem.n, tile.column);
  if (cluster == Point{1, 1} && 2 * perBand <= 3 * problem.card.smCount)
    return std::min<int64_t>(band, neighbours);
  return band;
}

TileOrder::TileOrder(const MatmulProblem &problem, Point tile, Point cluster, bool staysInside)
    : problem(problem), tile(tile), cluster(cluster), staysInside(staysInside),
      batches(problem.runs ? problem.runs->most() : product(problem.op.getBatch())),
      rows(ceilDiv(problem.runs ? problem.runs->longest() : problem.op.getM(),
                   tile.row * cluster.row)),
      columns(ceilDiv(problem.op.getN(), tile.column * cluster.column)) {
  if (int64_t most = bandOf(problem, tile, cluster); problem.ranges.bounds(rows).hi > most)
    band = most;
}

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
  Dim firstRow = 0, height = rows, inBand = inBatch;
  if (band) {
    int64_t full = *band;
    firstRow = full * indices.let(floorDiv(inBatch, full * columns), ceilDiv(rows, full));
    inBand = indices.let(inBatch - firstRow * columns, full * columns);
    height = rows.knownDivisor() % full ? indices.let(min(rows - firstRow, full), full + 1) : full;
  }
  Dim column = indices.let(floorDiv(inBand, height), min(columns, INT32_MAX / tile.column));
  Dim row = indices.let(firstRow + inBand - column * height, min(rows, INT32_MAX / tile.row));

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
