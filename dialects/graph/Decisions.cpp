#include "dialects/graph/Decisions.h"

using namespace mlir;

namespace warpsmith::graph {

bool isDecision(Operation &op) {
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return compare.getLhs() != compare.getRhs();
  return isa<arith::FPToSIOp, arith::FPToUIOp, arith::RemFOp, math::CeilOp, math::FloorOp,
             math::IsInfOp, math::RoundEvenOp, math::RoundOp, math::TruncOp>(op);
}

DenseSet<Value> findScalarsBehind(Block &block, function_ref<bool(Operation &)> isSought) {
  DenseSet<Value> behind;
  for (Operation &op : llvm::reverse(block))
    if (op.getNumResults() && (isSought(op) || behind.contains(op.getResult(0))))
      behind.insert_range(op.getOperands());
  return behind;
}

SmallVector<Value> findInputsBehind(MapOp map, function_ref<bool(Operation &)> isSought) {
  DenseSet<Value> behind = findScalarsBehind(*map.getBody(), isSought);
  SmallVector<Value> inputs;
  for (auto [argument, input] : llvm::zip(map.getBody()->getArguments(), map.getInputs()))
    if (behind.contains(argument))
      inputs.push_back(input);
  return inputs;
}

DenseSet<Value> findFloatsBehind(Block &body, function_ref<bool(Operation &)> isSought) {
  DenseSet<Value> found;
  auto addFloats = [&](ValueRange tensors) {
    for (Value tensor : tensors)
      if (isa<FloatType>(elementTypeOf(tensor)))
        found.insert(tensor);
  };
  for (Operation &op : llvm::reverse(body)) {
    if (isPrimitive(&op) && !isa<DotOp>(op) && found.contains(op.getResult(0)))
      addFloats(op.getOperands());
    else if (auto map = dyn_cast<MapOp>(op))
      addFloats(findInputsBehind(map, isSought));
  }
  return found;
}

} // namespace warpsmith::graph
