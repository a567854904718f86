// Merges that are easiest to see once the kernels exist: gated products, and prologues.

#include "passes/graph/fusion/RowEpilogues.h"
#include "passes/graph/fusion/Steps.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

bool isPlain(const Address &address) { return address.isUnconditional() && !address.extra; }

/// The store that fills a result, if there is just one and it is plain.
StoreOp findOnlyStore(Block &body, unsigned result) {
  auto stores = llvm::filter_to_vector(body.getOps<StoreOp>(),
                                       [&](StoreOp store) { return store.getTensor() == result; });
  return stores.size() == 1 && isPlain(stores[0].getAddress()) ? stores[0] : nullptr;
}

bool isLoaded(Operation *op, Value tensor) {
  auto stopAtLoad = [&](LoadOp load) {
    return op->getOperand(load.getTensor()) == tensor ? WalkResult::interrupt()
                                                      : WalkResult::advance();
  };
  return op->walk(stopAtLoad).wasInterrupted();
}

/// Makes the loads of `block`, which name operands of `from`, name those of `to`.
void moveOperands(Block &block, const Draft &from, Draft &to) {
  for (LoadOp load : block.getOps<LoadOp>())
    load.setTensor(to.addOperand(from.operands[load.getTensor()]));
  to.sources.insert(to.sources.begin(), from.sources.begin(), from.sources.end());
}

// Gated products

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
  return llvm::all_of(second.getBody()->getOps<LoadOp>(), [&](LoadOp load) {
    return second->getOperand(load.getTensor()) != result ||
           (isPlain(load.getAddress()) && load.getOffset() == store.getOffset());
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
  moveOperands(*gate.body, gate, merged);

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

// Prologues

/// The pointwise op that makes A for this product alone, in row-major order.
RowsOp findPrologue(Product op) {
  Value left = op->getOperand(op.getA().getOperand());
  auto rows = left.getDefiningOp<RowsOp>();
  auto isLeft = [&](MatrixAttr matrix) { return op->getOperand(matrix.getOperand()) == left; };
  if (!rows || op.getPrologue() || op.isQuantized() || !fitsOneTile(op.getN()) ||
      !rows->hasOneUse() || rows.getNumResults() != 1 || rows.getInPlace() || isLoaded(op, left) ||
      llvm::any_of(op.getBs(), isLeft) ||
      llvm::any_of(*rows.getBody(), llvm::IsaPred<RowReduceOp, RowScanOp>))
    return nullptr;
  StoreOp store = findOnlyStore(*rows.getBody(), 0);
  return store && store.getOffset() == rowMajor(rows.getDomain()) ? rows : nullptr;
}

void mergePrologue(RowsOp rows, Product op, const Ranges &symbols) {
  Dims shape(op.getDomain());
  shape.back() = op.getDepth();
  Ranges ranges = symbols.withDomain(shape);
  Dims at = coordinatesOf(shape);
  MatrixAttr a = op.getA();
  Dims point = delinearize(a.getOffset() + at[at.size() - 2] * a.getRowStride() +
                               at.back() * a.getColumnStride(),
                           rows.getDomain(), ranges);
  auto translate = [&](const Dim &dim) {
    return ranges.simplify(dim.substituteCoordinates(point));
  };

  // One of the loads becomes the new A.
  for (LoadOp load : rows.getBody()->getOps<LoadOp>()) {
    if (!isPlain(load.getAddress()) || load.getTensorType().getElementType() != op.getFactorType())
      continue;
    std::optional<Strided> matrix = asMatrix(translate(load.getOffset()), shape, symbols);
    if (!matrix)
      continue;
    Draft pointwise(rows);
    Draft merged(op);
    Block &block = *pointwise.body;
    rewriteExpressions(block, translate);
    moveOperands(block, pointwise, merged);
    merged.factors[0] = {*matrix, load.getTensor()};
    load.replaceAllUsesWith(block.addArgument(load.getType(), load.getLoc()));

    StoreOp store = findOnlyStore(block, 0);
    OpBuilder builder(op.getContext());
    builder.setInsertionPointToEnd(&block);
    YieldOp::create(builder, store.getLoc(), store.getValue());
    store.erase();
    merged.prologue = std::move(pointwise.body);
    std::move(merged).replace(op);
    rows.erase();
    return;
  }
}

} // namespace

void mergeGatedProducts(Block &body) {
  for (Product second : llvm::to_vector(body.getOps<Product>()))
    if (Product first = findGate(second))
      mergeGated(first, second);
}

void mergePrologues(Block &body, const Ranges &ranges) {
  for (Product op : llvm::to_vector(body.getOps<Product>()))
    if (RowsOp rows = findPrologue(op))
      mergePrologue(rows, op, ranges);
}

} // namespace warpsmith::graph
