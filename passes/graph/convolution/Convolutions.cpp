#include "passes/graph/convolution/Convolutions.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace warpsmith::graph {

DenseSet<Value> findComputedTensors(Block &body) {
  DenseSet<Value> computed;
  for (Operation &op : body)
    if (isa<DotOp>(op) ||
        llvm::any_of(op.getOperands(), [&](Value operand) { return computed.contains(operand); }))
      computed.insert_range(op.getResults());
  return computed;
}

Value ViewBuilder::reshape(Value x, ArrayRef<Dim> shape) {
  return shapeOf(x) == shape ? x : TensorBuilder::reshape(x, shape);
}

Value ViewBuilder::permute(Value x, ArrayRef<int64_t> permutation) {
  if (isIdentityPermutation(permutation))
    return x;
  return TransposeOp::create(*this, typeOf(x).withShape(applyPermutation(shapeOf(x), permutation)),
                             x, permutation);
}

Operation *ViewBuilder::rebuild(Operation *op, ValueRange operands, ArrayRef<Dim> shape) {
  Operation *copy = clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(typeOf(op->getResult(0)).withShape(shape));
  return copy;
}

Value ViewBuilder::stackFilters(Value rightFactor) {
  Value filters = transpose(rightFactor);
  return reshape(filters, {product(shapeOf(filters).drop_back()), shapeOf(filters).back()});
}

Value ViewBuilder::unstackFilters(Value filters, ArrayRef<Dim> shape) {
  Dims swapped(shape);
  std::swap(swapped.end()[-2], swapped.back());
  return transpose(reshape(filters, swapped));
}

} // namespace warpsmith::graph
