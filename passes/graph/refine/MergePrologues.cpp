// Moves the pointwise op that makes the left factor of a narrow product into that product.

#include "passes/graph/fusion/Accesses.h"
#include "passes/graph/fusion/Steps.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// The pointwise op that makes A for this product alone, in row-major order.
RowsOp findPrologue(Product op) {
  Value left = op->getOperand(op.getA().getOperand());
  auto rows = left.getDefiningOp<RowsOp>();
  auto isLeft = [&](MatrixAttr matrix) { return op->getOperand(matrix.getOperand()) == left; };
  if (!rows || op.getPrologue() || op.isQuantized() || !fitsOneTile(op.getN()) ||
      !rows->hasOneUse() || rows.getNumResults() != 1 || rows.getInPlace() ||
      !findLoads(op, left).empty() || llvm::any_of(op.getBs(), isLeft) ||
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
    merged.adoptLoads(pointwise);
    merged.sources.insert(merged.sources.begin(), rows.getLoc());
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

void mergePrologues(Block &body, const Ranges &ranges) {
  for (Product op : llvm::to_vector(body.getOps<Product>()))
    if (RowsOp rows = findPrologue(op))
      mergePrologue(rows, op, ranges);
}

} // namespace warpsmith::graph
