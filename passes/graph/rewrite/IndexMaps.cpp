#include "passes/graph/rewrite/IndexMaps.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// How many leading axes of each shape make up the shortest groups with equally many elements.
std::pair<size_t, size_t> matchLeadingAxes(ArrayRef<Dim> from, ArrayRef<Dim> to) {
  if (!from.empty() && from.front() == 1)
    return {1, 0};
  if (!to.empty() && to.front() == 1)
    return {0, 1};
  for (size_t i = 1; i <= from.size(); ++i)
    for (size_t j = 1; j <= to.size(); ++j)
      if (product(from.take_front(i)) == product(to.take_front(j)))
        return {i, j};
  return {from.size(), to.size()};
}

} // namespace

Dims coordinatesOf(ArrayRef<Dim> shape) {
  Dims index;
  for (auto [axis, extent] : llvm::enumerate(shape))
    index.push_back(extent == 1 ? 0 : Dim::coordinate(axis));
  return index;
}

Dims delinearize(const Dim &position, ArrayRef<Dim> shape, const Ranges &ranges) {
  Dims index;
  Dim outer;
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    Dim upToHere = extent == 1
                       ? outer
                       : ranges.simplify(floorDiv(position, product(shape.drop_front(axis + 1))));
    index.push_back(upToHere - outer * extent);
    outer = upToHere;
  }
  return index;
}

Dims reshapeIndex(ArrayRef<Dim> index, ArrayRef<Dim> from, ArrayRef<Dim> to, const Ranges &ranges) {
  Dims result;
  while (!to.empty()) {
    auto [taken, given] = matchLeadingAxes(from, to);
    Dim position = linearize(index.take_front(taken), from.take_front(taken));
    llvm::append_range(result, delinearize(position, to.take_front(given), ranges));
    index = index.drop_front(taken);
    from = from.drop_front(taken);
    to = to.drop_front(given);
  }
  return result;
}

Dims sourceIndex(Operation *view, ArrayRef<Dim> index, const Ranges &ranges) {
  ArrayRef<Dim> shape = shapeOf(view->getOperand(0));
  if (isa<ReshapeOp>(view))
    return reshapeIndex(index, shapeOf(view->getResult(0)), shape, ranges);

  Dims source(index.take_back(shape.size()));
  if (auto transpose = dyn_cast<TransposeOp>(view))
    for (auto [axis, coordinate] : llvm::zip(transpose.getPermutation(), index))
      source[axis] = coordinate;
  if (auto slice = dyn_cast<SliceOp>(view))
    for (auto [coordinate, start, step] : llvm::zip(source, slice.getStarts(), slice.getSteps()))
      coordinate = start + step * coordinate;
  for (auto [coordinate, extent] : llvm::zip(source, shape))
    if (extent == 1)
      coordinate = 0;
  return source;
}

bool isUnwieldy(ArrayRef<Dim> index) {
  constexpr size_t maxAtoms = 100;
  size_t atoms = 0;
  for (const Dim &coordinate : index)
    coordinate.walk([&](const Atom &) { ++atoms; });
  return atoms > maxAtoms;
}

TensorElement skipViews(TensorElement element, const Ranges &ranges) {
  for (Operation *view = element.tensor.getDefiningOp();
       view && isView(view) && !isUnwieldy(element.index); view = element.tensor.getDefiningOp())
    element = {view->getOperand(0), sourceIndex(view, element.index, ranges)};
  return element;
}

Value skipViews(Value tensor) {
  while (tensor.getDefiningOp() && isView(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

Value skipReshapes(Value tensor) {
  while (auto reshape = tensor.getDefiningOp<ReshapeOp>())
    tensor = reshape.getInput();
  return tensor;
}

int64_t getTypicalValue(const Dim &size, const Ranges &ranges, int64_t extent) {
  auto valueOf = [&](StringRef name) {
    Interval range = ranges.getSymbol(name);
    return std::clamp(extent, range.lo, range.hi);
  };
  return std::max<int64_t>(size.evaluate(valueOf).value_or(INT64_MAX), 0);
}

std::optional<Strided> asMatrix(const Dim &offset, ArrayRef<Dim> shape, const Ranges &ranges) {
  unsigned row = shape.size() - 2, column = shape.size() - 1;
  Dim simple = ranges.withDomain(shape).simplify(offset);
  std::optional<Dim> rowStride = simple.strideAlong(row);
  std::optional<Dim> columnStride = simple.strideAlong(column);
  if (!rowStride || !columnStride)
    return std::nullopt;
  // A lone row or column can have any stride, so it takes that of a dense matrix.
  if (shape[column] == 1)
    columnStride = *rowStride == 1 ? shape[row] : 1;
  if (shape[row] == 1)
    rowStride = *columnStride == 1 ? shape[column] : 1;

  auto isUsable = [&](const Dim &stride) {
    return stride != 0 && !stride.hasCoordinates() && ranges.provablyNonNegative(stride);
  };
  if (!isUsable(*rowStride) || !isUsable(*columnStride) || (*rowStride != 1 && *columnStride != 1))
    return std::nullopt;
  return Strided{simple.substituteCoordinate(row, 0).substituteCoordinate(column, 0), *rowStride,
                 *columnStride};
}

} // namespace warpsmith::graph
