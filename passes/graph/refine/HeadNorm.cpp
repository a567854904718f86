#include "passes/graph/refine/HeadNorm.h"

#include "passes/graph/rewrite/Accesses.h"

using namespace mlir;

namespace warpsmith::graph {

std::optional<HeadNorm> HeadNorm::of(RowsOp op, Product product) {
  auto addsFloats = [](RowReduceOp reduce) {
    return reduce.getKind() == ReduceKind::Sum && reduce.getType().isF32();
  };
  if (!op || op.getInPlace() || op.getNumResults() != 1 || op.getOps<RowReduceOp>().empty() ||
      !llvm::all_of(op.getOps<RowReduceOp>(), addsFloats) || !op.getOps<CheckOp>().empty())
    return std::nullopt;
  StoreOp store = findOnlyStore(*op.getBody(), 0);
  SmallVector<LoadOp> loads = findLoads(op, product->getResult(0));
  int64_t size = op.getDomain().back().getConstant().value_or(0);
  if (!store || store.getOffset() != rowMajor(op.getDomain()) || loads.empty() || size < 2)
    return std::nullopt;
  Dim source = loads.front().getOffset(), last = coordinatesOf(op.getDomain()).back();
  bool isInPlace = llvm::all_of(
      loads, [&](LoadOp load) { return isPlain(load.getAddress()) && load.getOffset() == source; });
  if (!isInPlace || (source - last).dependsOn(op.getDomain().size() - 1) ||
      (source - last).knownDivisor() % size != 0)
    return std::nullopt;
  return HeadNorm{op, source};
}

std::optional<Dims> HeadNorm::findPoint(Dim offset, const Ranges &ranges) const {
  ArrayRef<Dim> domain = op.getDomain();
  Dims point(domain.size(), 0);
  for (size_t axis = 0; axis + 1 < domain.size(); ++axis) {
    if (domain[axis] == 1)
      continue;
    std::tie(point[axis], offset) = offset.splitMultiples(product(domain.drop_front(axis + 1)));
    if (!ranges.provablyNonNegative(point[axis]) || !ranges.provablyLess(point[axis], domain[axis]))
      return std::nullopt;
  }
  point.back() = offset;
  return point;
}

} // namespace warpsmith::graph
