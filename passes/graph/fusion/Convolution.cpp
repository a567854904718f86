#include "passes/graph/fusion/Convolution.h"

using namespace mlir;

namespace warpsmith::graph {

Convolution::Convolution(UnfoldOp windows, Ranges ranges)
    : windows(windows), ranges(std::move(ranges)),
      index(reshapeIndex(coordinatesOf(this->ranges.domain()), this->ranges.domain(),
                         shapeOf(windows.getInput()), this->ranges)) {}

std::optional<Convolution> Convolution::match(DotOp dot, const Ranges &symbols) {
  UnfoldOp windows = UnfoldOp::findBehind(dot.getLhs());
  if (!windows)
    return std::nullopt;
  ArrayRef<Dim> input = shapeOf(windows.getInput()), rows = shapeOf(dot).drop_back();
  if (!input.back().isConstant() || llvm::is_contained(input, 0))
    return std::nullopt;
  ArrayRef<Dim> lead = input.take_front(windows.getLeadRank());
  for (size_t batchRank = 0; batchRank <= lead.size(); ++batchRank) {
    Dim images = product(lead.drop_front(batchRank));
    if (images * product(windows.getPositions()) != rows.back())
      continue;
    Dims domain(rows);
    domain.back() = images;
    llvm::append_range(domain, input.drop_front(lead.size()));
    Convolution found(windows, symbols.withDomain(domain));
    auto isSameForAllImages = [&](const Dim &padding) {
      return !found.atPoint(padding).dependsOn(found.imageAxis());
    };
    if (llvm::all_of(windows.getBefore(), isSameForAllImages))
      return found;
  }
  return std::nullopt;
}

std::optional<Strided> Convolution::asMatrix(const Dim &offset) const {
  ArrayRef<Dim> extents = ranges.domain().drop_front(imageAxis());
  Dim start = ranges.simplify(offset), dense = 1;
  Dims strides(extents.size());
  for (size_t axis = extents.size(); axis-- > 0;) {
    std::optional<Dim> stride = start.strideAlong(imageAxis() + axis);
    // An axis of one element is never stepped along, so it takes the stride of a dense tensor.
    if (extents[axis] == 1)
      stride = dense;
    if (!stride || *stride == 0 || stride->hasCoordinates() || !ranges.provablyNonNegative(*stride))
      return std::nullopt;
    strides[axis] = *stride;
    dense = *stride * extents[axis];
    start = start.substituteCoordinate(imageAxis() + axis, 0);
  }
  if (strides.back() != 1)
    return std::nullopt;

  MLIRContext *context = windows.getContext();
  SmallVector<WindowAxisAttr, 3> axes;
  for (auto [axis, taps] : llvm::enumerate(windows.getTaps())) {
    const Dim &given = windows.getBefore()[axis];
    Dim before = atPoint(given), after = given + windows.getAfter()[axis] - before;
    axes.push_back(WindowAxisAttr::get(context, extents[axis + 1], strides[axis + 1],
                                       taps.constantTerm(), windows.getStrides()[axis],
                                       windows.getDilations()[axis], before, after));
  }
  return Strided{start, strides.front(), 1,
                 WindowAttr::get(context, extents.back().constantTerm(),
                                 shapeOf(windows).back().constantTerm(), axes)};
}

bool isUnpaddedUnfold(Operation *op) {
  auto windows = dyn_cast<UnfoldOp>(op);
  auto isZero = [](const Dim &padding) { return padding == 0; };
  return windows && llvm::all_of(windows.getBefore(), isZero) &&
         llvm::all_of(windows.getAfter(), isZero) &&
         shapeOf(windows).back() == shapeOf(windows.getInput()).back();
}

} // namespace warpsmith::graph
