// The geometry of `graph.unfold`, and its verifier.

#include "dialects/graph/GraphOps.h"

using namespace mlir;

namespace warpsmith::graph {

ArrayRef<Dim> UnfoldOp::getExtents() {
  return shapeOf(getInput()).slice(getLeadRank(), getSpatialRank());
}

ArrayRef<Dim> UnfoldOp::getPositions() {
  return getType().getShape().slice(getLeadRank(), getSpatialRank());
}

ArrayRef<Dim> UnfoldOp::getTaps() {
  return getType().getShape().drop_back().take_back(getSpatialRank());
}

Dim UnfoldOp::countWindows(size_t axis) {
  Dim span = (getTaps()[axis] - 1) * getDilations()[axis] + 1;
  Dim padded = getBefore()[axis] + getExtents()[axis] + getAfter()[axis];
  return floorDiv(padded - span, getStrides()[axis]) + 1;
}

Dims UnfoldOp::getSourceIndex(ArrayRef<Dim> index) {
  size_t lead = getLeadRank(), rank = getSpatialRank();
  Dims source(index.take_front(lead));
  for (size_t axis = 0; axis < rank; ++axis)
    source.push_back(index[lead + axis] * getStrides()[axis] +
                     index[lead + rank + axis] * getDilations()[axis] -
                     getBefore()[axis].substituteCoordinates(index.take_front(lead)));
  source.push_back(index.back());
  return source;
}

UnfoldOp UnfoldOp::findBehind(Value leftFactor) {
  auto rows = leftFactor.getDefiningOp<ReshapeOp>();
  auto windows = rows ? rows.getInput().getDefiningOp<UnfoldOp>() : nullptr;
  bool hasOnePerRow =
      windows && shapeOf(leftFactor).back() == product(windows.getTaps()) * shapeOf(windows).back();
  return hasOnePerRow ? windows : nullptr;
}

LogicalResult UnfoldOp::verify() {
  size_t rank = getSpatialRank();
  if (rank == 0 || getDilations().size() != rank || getBefore().size() != rank ||
      getAfter().size() != rank)
    return emitOpError("needs a stride, a dilation and two paddings for each spatial axis");
  auto isStep = [](int64_t step) { return 1 <= step && step <= INT32_MAX; };
  if (!llvm::all_of(getStrides(), isStep) || !llvm::all_of(getDilations(), isStep))
    return emitOpError("needs strides and dilations from 1 to ") << INT32_MAX;

  ArrayRef<Dim> from = shapeOf(getInput()), to = getType().getShape();
  if (from.size() <= rank || to.size() != from.size() + rank ||
      from.take_front(getLeadRank()) != to.take_front(getLeadRank()) ||
      (to.back() != from.back() && (to.back() - from.back()).getConstant().value_or(-1) < 0) ||
      elementTypeOf(getInput()) != getType().getElementType())
    return emitOpError("cannot turn ") << getInput().getType() << " into " << getType();

  for (size_t axis = 0; axis < rank; ++axis) {
    if (getTaps()[axis].getConstant().value_or(0) < 1)
      return emitOpError("needs a constant number of taps, not ") << getTaps()[axis].str();
    const Dim &before = getBefore()[axis];
    if (before.coordinateCount() > getLeadRank() || (before + getAfter()[axis]).hasCoordinates())
      return emitOpError("needs paddings that depend only on lead axes, and whose sum does not");
    // Ranges may have simplified the count, so only a known gap is an error.
    Dim count = countWindows(axis);
    if (count.hasOverflowed() || (count - getPositions()[axis]).getConstant().value_or(0) != 0)
      return emitOpError("has room for ") << count.str() << " windows along spatial axis " << axis
                                          << ", not " << getPositions()[axis].str();
  }
  return success();
}

} // namespace warpsmith::graph
