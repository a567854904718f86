#include "passes/graph/weights/quantize/Heads.h"

using namespace mlir;

namespace warpsmith::graph {

DenseSet<Operation *> findHeads(Block &body) {
  DenseSet<Value> afterProducts, beforeProducts;
  DenseSet<int64_t> depths;
  for (Operation &op : body)
    if (isa<DotOp>(op) ||
        llvm::any_of(op.getOperands(), [&](Value x) { return afterProducts.contains(x); }))
      afterProducts.insert_range(op.getResults());
  for (Operation &op : llvm::reverse(body))
    if (isa<DotOp>(op) ||
        llvm::any_of(op.getResults(), [&](Value x) { return beforeProducts.contains(x); }))
      beforeProducts.insert_range(op.getOperands());
  for (DotOp dot : body.getOps<DotOp>())
    depths.insert(shapeOf(dot.getLhs()).back().getConstant().value_or(0));

  DenseSet<Operation *> heads;
  for (DotOp dot : body.getOps<DotOp>())
    if (afterProducts.contains(dot.getLhs()) && !beforeProducts.contains(dot) &&
        !depths.contains(shapeOf(dot).back().getConstant().value_or(0)))
      heads.insert(dot);
  return heads;
}

} // namespace warpsmith::graph
