// Makes one kernel of two products that share their left factor, where only the epilogue of the
// second reads the first.

#include "passes/graph/fusion/Accesses.h"
#include "passes/graph/fusion/RowEpilogues.h"
#include "passes/graph/fusion/Steps.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// Whether one kernel can turn the right factors of both into values in the same way.
bool areQuantizedAlike(Product first, Product second) {
  auto describe = [](Product op) {
    BlocksAttr blocks = op.getBlocksAttr();
    auto typeIn = [&](ArrayRef<MatrixAttr> list) {
      return list.empty() ? Type() : elementTypeOf(op->getOperand(list.front().getOperand()));
    };
    MatrixAttr left = blocks ? blocks.getLeftScales() : nullptr;
    return std::tuple(op.getRightType(), blocks ? blocks.getSize() : 0,
                      blocks ? typeIn(blocks.getScales()) : Type(),
                      blocks ? typeIn(blocks.getZeros()) : Type(),
                      left ? op->getOperand(left.getOperand()) : Value(),
                      left ? Dims{left.getOffset(), left.getRowStride()} : Dims());
  };
  return describe(first) == describe(second);
}

bool shareLeftFactor(Product first, Product second) {
  MatrixAttr a = first.getA(), b = second.getA();
  auto isSimple = [](Product op) { return op.getBs().size() == 1 && !op.getPrologue(); };
  return isSimple(first) && isSimple(second) && areQuantizedAlike(first, second) &&
         first.getDomain() == second.getDomain() && first.getDepth() == second.getDepth() &&
         first->getOperand(a.getOperand()) == second->getOperand(b.getOperand()) &&
         a.getOffset() == b.getOffset() && a.getRowStride() == b.getRowStride() &&
         a.getColumnStride() == b.getColumnStride();
}

/// Whether only the epilogue of `second` reads the result, and at the point that stored it.
bool isHandedOver(OpResult result, Product second) {
  StoreOp store =
      findOnlyStore(*cast<Product>(result.getOwner()).getBody(), result.getResultNumber());
  if (!store || !result.hasOneUse() || *result.user_begin() != second ||
      second->getOperand(second.getBs()[0].getOperand()) == result)
    return false;
  return llvm::all_of(findLoads(second, result), [&](LoadOp load) {
    return isPlain(load.getAddress()) && load.getOffset() == store.getOffset();
  });
}

Product findGate(Product second) {
  for (Value operand : second->getOperands()) {
    auto first = operand.getDefiningOp<Product>();
    if (first && shareLeftFactor(first, second) && fitsTwice(first) && fitsTwice(second) &&
        llvm::all_of(first->getResults(),
                     [&](OpResult result) { return isHandedOver(result, second); }))
      return first;
  }
  return nullptr;
}

void mergeGated(Product first, Product second) {
  Draft gate(first);
  Draft merged(second);
  for (LoadOp load : merged.body->getOps<LoadOp>()) {
    auto result = dyn_cast<OpResult>(merged.operands[load.getTensor()]);
    if (result && result.getOwner() == first)
      load.replaceAllUsesWith(findOnlyStore(*gate.body, result.getResultNumber()).getValue());
  }
  for (StoreOp store : llvm::make_early_inc_range(gate.body->getOps<StoreOp>()))
    store.erase();
  merged.adoptLoads(gate);
  merged.sources.insert(merged.sources.begin(), first.getLoc());

  BlockArgument sum = gate.body->getArgument(0);
  sum.replaceAllUsesWith(merged.body->insertArgument(0U, sum.getType(), sum.getLoc()));
  merged.body->getOperations().splice(merged.body->begin(), gate.body->getOperations());
  auto moveMatrix = [&](ArrayRef<Draft::Matrix> from, SmallVectorImpl<Draft::Matrix> &to) {
    if (from.empty())
      return;
    Draft::Matrix matrix = from.back();
    matrix.operand = merged.addOperand(gate.operands[matrix.operand]);
    to.insert(to.end() - 1, matrix);
  };
  moveMatrix(gate.factors, merged.factors);
  moveMatrix(gate.blockScaling.scales, merged.blockScaling.scales);
  moveMatrix(gate.blockScaling.zeros, merged.blockScaling.zeros);
  std::move(merged).replace(second);
  first.erase();
}

} // namespace

void mergeGatedProducts(Block &body) {
  for (Product second : llvm::to_vector(body.getOps<Product>()))
    if (Product first = findGate(second))
      mergeGated(first, second);
}

} // namespace warpsmith::graph
