#include "passes/graph/fusion/Draft.h"

#include "passes/graph/fusion/Steps.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

std::unique_ptr<Block> detach(Block *block) {
  if (block)
    block->getParent()->getBlocks().remove(block);
  return std::unique_ptr<Block>(block);
}

} // namespace

void eraseUnusedOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

Draft::Draft(OpKind op)
    : sources{op.getLoc()}, domain(op.getDomain()), operands(op->getOperands()),
      resultTypes(op->getResultTypes()), body(detach(op.getBody())), inPlace(op.getTiedOperand(0)) {
  auto product = dyn_cast<Product>(*op);
  if (!product)
    return;
  depth = product.getDepth();
  prologue = detach(product.getPrologue());
  SmallVector<MatrixAttr> matrices{product.getA()};
  llvm::append_range(matrices, product.getBs());
  for (MatrixAttr matrix : matrices)
    factors.push_back({{matrix.getOffset(), matrix.getRowStride(), matrix.getColumnStride()},
                       matrix.getOperand()});
}

unsigned Draft::addOperand(Value tensor) {
  unsigned number = llvm::find(operands, tensor) - operands.begin();
  if (number == operands.size())
    operands.push_back(tensor);
  return number;
}

SmallVector<Block *, 2> Draft::blocks() const {
  if (prologue)
    return {prologue.get(), body.get()};
  return {body.get()};
}

void Draft::renumberOperands() {
  SmallVector<Value> old = std::exchange(operands, {});
  if (inPlace)
    addOperand(old.front());
  for (Matrix &matrix : factors)
    matrix.operand = addOperand(old[matrix.operand]);
  for (Block *block : blocks())
    for (LoadOp load : block->getOps<LoadOp>())
      load.setTensor(addOperand(old[load.getTensor()]));
}

OpKind Draft::create(OpBuilder &builder) && {
  for (Block *block : blocks())
    eraseUnusedOps(*block);
  renumberOperands();

  Location loc = builder.getFusedLoc(sources);
  auto matrices = llvm::map_to_vector(factors, [&](const Matrix &matrix) {
    return builder.getAttr<MatrixAttr>(matrix.operand, matrix.offset, matrix.rowStride,
                                       matrix.columnStride);
  });
  auto createProduct = [&]<typename Op>(auto... right) -> Operation * {
    return Op::create(builder, loc, resultTypes, operands, domain, depth, matrices[0], right...);
  };
  Operation *op = nullptr;
  if (!isProduct())
    op = RowsOp::create(builder, loc, resultTypes, operands, domain, inPlace);
  else if (matrices.size() == 3)
    op = createProduct.operator()<GatedOp>(matrices[1], matrices[2]);
  else if (prologue || !llvm::all_of(*body, llvm::IsaPred<StoreOp>))
    op = createProduct.operator()<FusedRegionOp>(matrices[1]);
  else
    op = createProduct.operator()<MatmulOp>(matrices[1]);

  op->getRegion(0).push_back(body.release());
  if (prologue)
    op->getRegion(1).push_back(prologue.release());
  return cast<OpKind>(op);
}

OpKind Draft::replace(Operation *op) && {
  OpBuilder builder(op);
  OpKind created = std::move(*this).create(builder);
  op->replaceAllUsesWith(created);
  op->erase();
  return created;
}

} // namespace warpsmith::graph
