// Fetches an aligned, strided matrix with TMA. One thread asks for whole tiles.

#include "passes/schedules/parts/OperandSource.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

static std::string whyIllegal(const Problem &problem, const Matrix &matrix, StringRef name) {
  if (!problem.target.has(Feature::Tma))
    return whyLacks(problem.target, Feature::Tma);
  if (problem.ranges.bounds(matrix.columns).lo < 1)
    return "K may be 0, which a tensor map cannot describe";
  std::string why = matrix.whyNoTensorMap(problem.ranges);
  return why.empty() ? why : name.str() + " " + why;
}

/// TMA is slow with a row that straddles two lines or lies outside its tensor. Multicast divides
/// the requests among the blocks, but each SM must still take in the whole tile.
static CopyCycles cost(const Traffic &traffic, const MatmulCosts &costs) {
  double perLine = costs.tmaLine * traffic.slowdown +
                   traffic.straddles.cost(costs.fetchAcrossLines, costs.fetchAcrossSectors);
  double acrossSectors = costs.issueAcrossSectors * (1 + traffic.narrowness);
  double perRequest = costs.issueRow +
                      traffic.straddles.cost(costs.issueAcrossLines, acrossSectors) +
                      costs.issueNarrowPanel * traffic.narrowness;
  double perOutside =
      traffic.matrix.contiguous == Axis::Column ? costs.issueOutside : costs.issueOutsideAcross;
  double requests = traffic.rows / traffic.sharers;
  return {.fetching = traffic.lines * traffic.rows * perLine + costs.tmaBox * traffic.panels,
          .issuing = traffic.lines * (requests * perRequest + traffic.outsideRows * perOutside) +
                     requests * traffic.partialPanels * costs.issuePartial};
}

/// Each of the blocks that share a tile fetches one slice of it, and multicasts that to all.
static Cursor open(KernelBuilder &kernel, Ring ring, const Patch &patch) {
  return [&kernel, ring, patch](const Dim &row, const Dim &k, Value tile) {
    Point whole = cast<SmemType>(tile.getType()).getShape();
    int part = whole.row / patch.matrices.size(), sharers = patch.sharers;
    Dim rank = sharers > 1 ? kernel.rank() : 0;
    for (auto [index, matrix] : llvm::enumerate(patch.matrices)) {
      bool byRows = matrix.contiguous == Axis::Column;
      Point shape =
          byRows ? Point{part / sharers, whole.column} : Point{part, whole.column / sharers};
      Dim down = byRows ? rank * shape.row : 0, across = byRows ? 0 : rank * shape.column;
      Value slice = kernel.subview(tile, index * part + down, across, shape);
      Value map = matrix.tensorMap(kernel, cast<SmemType>(slice.getType()));
      Values origin = matrix.tensorCoordinates(kernel, patch.batch, patch.firstRow + row + down,
                                               matrix.columnAt(k) + across);
      CopyOp::create(kernel, map, origin, slice, ring.value, /*multicast=*/sharers > 1);
    }
  };
}

extern const OperandSource tmaSource{
    .engine = CopyEngine::Tma,
    .producerWarps = 1,
    // In a narrower panel the swizzle no longer spreads the rows over the banks.
    .narrowestPanelBytes = 64,
    .whyIllegal = whyIllegal,
    .cost = cost,
    .open = open,
};

} // namespace warpsmith::schedules
