#include "passes/schedules/matmul/Results.h"

using namespace mlir;

namespace warpsmith::schedules {

int instructionsOf(Operation &op) {
  if (isa<arith::ConstantOp, graph::LoadOp>(op))
    return 0;
  // Special functions run at a quarter of the rate of arithmetic, or less.
  return isa<math::MathDialect>(op.getDialect()) || isa<arith::DivFOp>(op) ? 4 : 1;
}

Results::Results(const Problem &problem)
    : kind(problem.op), storesWithTma(problem.target.has(Feature::Tma)) {
  Ranges ranges = problem.ranges.withDomain(kind.getDomain());
  graph::RowUniformity uniformity(problem.op);
  unsigned m = kind.getDomain().size() - 2;
  for (Operation &scalar : *kind.getBody()) {
    if (auto reduce = dyn_cast<graph::RowReduceOp>(scalar); reduce && reduce.getSegment())
      segments.insert(reduce.getSegment());
    else if (reduce)
      reducesRows = true;
    if (uniformity.isRowUniform(&scalar))
      continue;
    epilogueInstructions += instructionsOf(scalar);
    if (auto load = dyn_cast<graph::LoadOp>(scalar); load && load.getOffset().dependsOn(m))
      loadedBytes += Memory::operand(kind, load.getTensor()).elementBytes();
    if (auto store = dyn_cast<graph::StoreOp>(scalar)) {
      int bytes = Memory::result(kind, store.getTensor()).elementBytes();
      storedBytes += bytes;
      storesNibbles |= Memory::result(kind, store.getTensor()).elementBits() < 8;
      widestResultBytes = std::clamp(bytes, widestResultBytes, 4);
      std::optional<Matrix> result = Matrix::stored(kind, store);
      storesWithTma &= result && (bytes == 2 || bytes == 4) && result->whyNotTma(ranges).empty() &&
                       kind.getDomain().back().knownDivisor() * bytes % 16 == 0;
    }
  }
}

/// A segment that crosses warps is reduced as a whole row would be, so it is a slab of its own.
int Results::slabColumns(const tile::Layout &layout, int wanted) const {
  if (segments.empty())
    return wanted;
  int longest = *segments.begin();
  return layout.keepsSegmentsInWarps(longest) ? llvm::alignTo(wanted, longest) : longest;
}

bool Results::canStoreFrom(const tile::Layout &layout) const {
  if (storesNibbles && layout.runLength(tile::Axis::Column) % 2)
    return false;
  tile::Point whole = layout.shape();
  return llvm::all_of(segments, [&](int length) {
    return layout.keepsSegmentsInWarps(length) ||
           (length == *segments.begin() && !reducesRows && whole.column % length == 0 &&
            layout.window({whole.row, length}).shape().column == length);
  });
}

} // namespace warpsmith::schedules
