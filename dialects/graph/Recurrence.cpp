// `graph.recurrence`: what its states and weights must satisfy.

#include "dialects/graph/Recurrence.h"

using namespace mlir;

namespace warpsmith::graph {

Dim RecurrenceOp::getStateOffset() {
  auto point = llvm::map_to_vector(llvm::seq<unsigned>(1, getDomain().size()), Dim::coordinate);
  return linearize(point, getStateShape());
}

static LogicalResult verifyStates(RecurrenceOp op) {
  unsigned carried = op.getCarried();
  if (carried < 1 || carried > std::min(op.getNumOperands(), op.getNumResults()))
    return op.emitOpError("needs an operand and a result for each of at least one state");
  auto isOwn = [&](const Address &address) {
    return address.offset == op.getStateOffset() && !address.extra && address.isUnconditional();
  };
  for (unsigned state = 0; state < carried; ++state) {
    TensorType type = typeOf(op.getOperand(state));
    if (type != op.getType(state) || type.getNumElements() != product(op.getStateShape()))
      return op.emitOpError("needs states that keep their types, with an element for each point");
    auto isOfState = [&](auto access) { return access.getTensor() == state; };
    auto isStray = [&](auto access) { return isOfState(access) && !isOwn(access.getAddress()); };
    if (llvm::any_of(op.getBody()->getOps<LoadOp>(), isStray) ||
        llvm::any_of(op.getBody()->getOps<StoreOp>(), isStray) ||
        llvm::count_if(op.getBody()->getOps<StoreOp>(), isOfState) != 1)
      return op.emitOpError("must store each state once, and access it only at the point itself");
  }
  return success();
}

static LogicalResult verifyWeights(RecurrenceOp op) {
  ArrayRef<Dim> state = op.getStateShape();
  int64_t width = state.back().getConstant().value_or(0);
  Value weights = op.getOperand(op.getWeightsNumber());
  int64_t most = getMostRecurrentWeights(elementTypeOf(weights));
  if (state.size() < 2 || op.getGates() > op.maxGates || width < 1 ||
      width > most / width / op.getGates())
    return op.emitOpError("needs samples of a fixed width, and at most ")
           << op.maxGates << " gates and " << most << " weights";
  Dims expected(state.drop_back(2));
  expected.append({op.getGates() * width, width});
  auto isFactor = [](Value x) {
    return isa<Float16Type, BFloat16Type, Float32Type>(elementTypeOf(x));
  };
  if (op.getWeightsNumber() < op.getCarried() || product(shapeOf(weights)) != product(expected) ||
      !isFactor(weights) || !isFactor(op.getOperand(0)))
    return op.emitOpError("needs a first state of f16, bf16 or f32, and such weights for ")
           << toString(expected) << " as its last operand";
  return success();
}

LogicalResult RecurrenceOp::verifyRegions() {
  SmallVector<Type> sums(getGates(), Float32Type::get(getContext()));
  return failure(failed(verifyOpKind(*this, 2, sums)) || failed(verifyStates(*this)) ||
                 (getGates() && failed(verifyWeights(*this))));
}

} // namespace warpsmith::graph
