#include "passes/graph/numerics/TensorRoles.h"

#include "dialects/graph/Caches.h"
#include "passes/graph/rewrite/TensorBuilder.h"

using namespace mlir;

namespace warpsmith::graph {

ValueRange getMovedOperands(Operation *op) {
  if (isView(op) || isa<GatherOp, UnfoldOp>(op))
    return op->getOperands().take_front();
  return isa<ConcatOp>(op) ? ValueRange(op->getOperands()) : ValueRange();
}

bool isLinear(MapOp map) {
  return llvm::all_of(
      map.getBody()->without_terminator(),
      llvm::IsaPred<arith::ConstantOp, arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::NegFOp>);
}

MapOp createCopy(OpBuilder &builder, Value tensor, Type element) {
  return TensorBuilder(tensor.getLoc(), builder).copy(tensor, element).getDefiningOp<MapOp>();
}

bool isF32MatrixProduct(Operation *op) {
  auto dot = dyn_cast<DotOp>(op);
  return dot && elementTypeOf(dot.getLhs()).isF32() && shapeOf(dot.getLhs()).back() != 1;
}

TensorRoles::TensorRoles(func::FuncOp model) {
  for (Value input : model.getArguments()) {
    Type type = elementTypeOf(input);
    bool isSample = !type.isInteger(1) && type.getIntOrFloatBitWidth() <= 16;
    (isa<FloatType>(type) ? activations : isSample ? samples : counted).insert(input);
  }
  for (Operation &op : model.front())
    for (Value result : op.getResults())
      classify(&op, result);
  for (OpOperand &output : model.front().getTerminator()->getOpOperands())
    if (auto cache = matchCache(output); cache && elementTypeOf(cache->input).isF32())
      cacheLengths.insert(*cache->extents.before.getSymbol());
}

bool TensorRoles::isNarrowable(Operation *op) const {
  auto isPositional = [&](Value x) { return counted.contains(x) && !activations.contains(x); };
  return isF32MatrixProduct(op) && llvm::none_of(op->getOperands(), isPositional);
}

bool TensorRoles::attendsToCache(Operation *product) const {
  Value left = product->getOperand(0), right = product->getOperand(1);
  if (!activations.contains(left) || !activations.contains(right))
    return false;
  for (const Dim &extent : llvm::concat<const Dim>(shapeOf(left), shapeOf(right)))
    for (const std::string &symbol : extent.symbols())
      if (cacheLengths.contains(symbol))
        return true;
  return false;
}

void TensorRoles::classify(Operation *op, Value result) {
  auto anyIn = [&](const DenseSet<Value> &set) {
    return llvm::any_of(op->getOperands(), [&](Value operand) { return set.contains(operand); });
  };
  // Running sums of a mask are positions, whatever its type.
  bool hasSamples = anyIn(samples), countsSamples = hasSamples && isa<ScanOp>(op);
  if (isa<IotaOp, ExtentOp>(op) || anyIn(counted) || countsSamples)
    counted.insert(result);
  bool embeds = isa<GatherOp>(op) && !counted.contains(op->getOperand(0));
  // The 8-bit codes of an activation are like pixels.
  bool holdsCodes = elementTypeOf(result).isInteger(8) && (embeds || anyIn(activations));
  if (isa<FloatType>(elementTypeOf(result)) && (embeds || hasSamples || anyIn(activations)))
    activations.insert(result);
  else if ((hasSamples && !countsSamples) || holdsCodes)
    samples.insert(result);

  auto map = dyn_cast<MapOp>(op);
  bool keepsScale = !getMovedOperands(op).empty() || (map && isLinear(map));
  auto isOther = [&](Value x) { return activations.contains(x) && !isProjection(x); };
  if (isNarrowable(op) ||
      (keepsScale && anyIn(projections) && llvm::none_of(op->getOperands(), isOther)))
    projections.insert(result);
}

} // namespace warpsmith::graph
