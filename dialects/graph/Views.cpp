// Verifiers of the primitives that rearrange elements.

#include "dialects/graph/GraphOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// Shapes are compared by the caller, and `compatible` is its verdict.
LogicalResult verifyView(Operation *op, bool compatible) {
  Value input = op->getOperand(0), result = op->getResult(0);
  if (!compatible || elementTypeOf(input) != elementTypeOf(result))
    return op->emitOpError("cannot turn ") << input.getType() << " into " << result.getType();
  return success();
}

/// Whether a slice provably leaves its axis. The importer guards symbolic slices.
bool leavesAxis(const Dim &start, int64_t step, const Dim &count, const Dim &extent) {
  auto isNegative = [](const Dim &dim) { return dim.getConstant().value_or(0) < 0; };
  auto isOutside = [&](const Dim &index) {
    return index.hasOverflowed() || isNegative(index) || isNegative(extent - 1 - index);
  };
  return count.getConstant() > 0 && (isOutside(start) || isOutside(start + (count - 1) * step));
}

} // namespace

LogicalResult ReshapeOp::verify() {
  // A quotient in an extent can hide that two counts are equal, so only a known gap is an error.
  Dim gap = getInput().getType().getNumElements() - getType().getNumElements();
  bool hidden = false;
  gap.walk([&](const Atom &atom) { hidden |= !atom.isLeaf(); });
  return verifyView(*this, gap == 0 || hidden);
}

LogicalResult TransposeOp::verify() {
  ArrayRef<Dim> shape = shapeOf(getInput());
  if (getPermutation().size() != shape.size() || !isPermutationVector(getPermutation()))
    return emitOpError("needs a permutation of ") << shape.size() << " axes";
  return verifyView(*this,
                    llvm::equal(applyPermutation(shape, getPermutation()), getType().getShape()));
}

LogicalResult BroadcastOp::verify() {
  ArrayRef<Dim> from = shapeOf(getInput()), to = getType().getShape();
  auto stretches = [](const Dim &before, const Dim &after) {
    return before == after || before == 1;
  };
  return verifyView(*this, from.size() <= to.size() &&
                               llvm::all_of_zip(from, to.take_back(from.size()), stretches));
}

LogicalResult SliceOp::verify() {
  ArrayRef<Dim> from = shapeOf(getInput()), to = getType().getShape();
  if (getStarts().size() != from.size() || getSteps().size() != from.size() ||
      llvm::is_contained(getSteps(), 0))
    return emitOpError("needs a start and a nonzero step for each of ") << from.size() << " axes";
  if (llvm::any_of(getStarts(), std::mem_fn(&Dim::hasCoordinates)))
    return emitOpError("needs starts without coordinates, not ") << toString(getStarts());
  if (failed(verifyView(*this, from.size() == to.size())))
    return failure();
  for (size_t axis = 0; axis < from.size(); ++axis)
    if (leavesAxis(getStarts()[axis], getSteps()[axis], to[axis], from[axis]))
      return emitOpError("reads outside axis ") << axis << " of " << getInput().getType();
  return success();
}

LogicalResult ConcatOp::verify() {
  uint64_t axis = getAxis();
  Dims shape(getType().getShape());
  if (getInputs().empty() || axis >= shape.size())
    return emitOpError("needs an operand, and an axis below ") << shape.size();
  std::vector<Term> terms;
  for (Value input : getInputs()) {
    if (rankOf(input) == getType().getRank())
      shape[axis] = shapeOf(input)[axis];
    if (input.getType() != getType().withShape(shape))
      return emitOpError("cannot join ") << input.getType() << " into " << getType();
    llvm::append_range(terms, shape[axis].terms());
  }
  Dim total = Dim::sum(std::move(terms));
  if (total != getType().getDim(axis))
    return emitOpError("joins ") << total.str() << " elements along its axis, not "
                                 << getType().getDim(axis).str();
  return success();
}

} // namespace warpsmith::graph
