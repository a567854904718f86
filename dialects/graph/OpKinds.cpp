#include "dialects/graph/OpKinds.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

#include "dialects/graph/OpKindInterfaces.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/graph/OpKinds.cpp.inc"

namespace warpsmith::graph {
namespace {

sym::DimsAttr getGuardsAttr(MLIRContext *context, ArrayRef<Dim> guards) {
  return guards.empty() ? nullptr : sym::DimsAttr::get(context, guards);
}

LogicalResult verifyAccess(Operation *op, unsigned tensor, TypeRange tensors, StringRef noun,
                           Type scalar) {
  if (tensor >= tensors.size())
    return op->emitOpError() << "names " << noun << " " << tensor << ", but there are only "
                             << tensors.size();
  Type expected = cast<TensorType>(tensors[tensor]).getComputeType();
  if (scalar != expected)
    return op->emitOpError() << "has type " << scalar << ", but " << noun << " " << tensor
                             << " is computed as " << expected;
  return success();
}

LogicalResult verifyScalarOps(OpKind op, Block::iterator begin, Block::iterator end) {
  for (Operation &inner : llvm::make_range(begin, end)) {
    bool isArithmetic =
        isa_and_present<arith::ArithDialect, math::MathDialect>(inner.getDialect()) &&
        inner.getNumResults() == 1 && inner.getResult(0).getType().isSignlessIntOrFloat();
    if (!isArithmetic && !isa<IndexOp, LoadOp, StoreOp, RowReduceOp, RowScanOp>(inner))
      return inner.emitOpError("cannot be in a scalar body");
    for (const Dim &expression : getExpressions(&inner))
      if (expression.coordinateCount() > op.getDomain().size())
        return inner.emitOpError()
               << "uses i" << expression.coordinateCount() - 1 << ", but the domain has "
               << op.getDomain().size() << " coordinates";
  }
  return success();
}

LogicalResult verifyOpKind(OpKind op, size_t leastRank, TypeRange arguments) {
  ArrayRef<Dim> domain = op.getDomain();
  if (domain.size() < leastRank || llvm::any_of(domain, std::mem_fn(&Dim::hasCoordinates)))
    return op.emitOpError("needs a domain of at least ")
           << leastRank << " extents without coordinates, not " << toString(domain);
  Block &body = *op.getBody();
  if (body.getArgumentTypes() != arguments)
    return op.emitOpError("must have a body that takes (") << arguments << ")";
  if (failed(verifyScalarOps(op, body.begin(), body.end())))
    return failure();

  llvm::SmallBitVector stored(op->getNumResults());
  for (StoreOp store : body.getOps<StoreOp>())
    stored.set(store.getTensor());
  if (!stored.all())
    return op.emitOpError("never stores to result ") << stored.find_first_unset();
  return success();
}

LogicalResult verifyMatrix(Product op, MatrixAttr matrix) {
  if (matrix.getOperand() >= op->getNumOperands())
    return op.emitOpError("has a matrix in operand ")
           << matrix.getOperand() << ", but there are only " << op->getNumOperands();
  if (matrix.getOffset().coordinateCount() + 2 > std::max<size_t>(op.getDomain().size(), 2) ||
      matrix.getRowStride().hasCoordinates() || matrix.getColumnStride().hasCoordinates())
    return op.emitOpError("may use only batch coordinates in a matrix, and only in its offset");
  Type type = elementTypeOf(op->getOperand(matrix.getOperand()));
  if (type != op.getFactorType())
    return op.emitOpError("needs factors of one type, not ")
           << op.getFactorType() << " and " << type;
  return success();
}

LogicalResult verifyPrologue(Product op, Block &prologue, Type type) {
  auto yield = prologue.empty() ? nullptr : dyn_cast<YieldOp>(prologue.back());
  if (prologue.getArgumentTypes() != TypeRange(type) || !yield ||
      yield->getOperandTypes() != TypeRange(type))
    return op.emitOpError("must have a prologue that takes and yields one ") << type;
  for (Operation &inner : prologue)
    if (isa<StoreOp, RowReduceOp>(inner))
      return inner.emitOpError("cannot be in a prologue");
  return verifyScalarOps(op, prologue.begin(), yield->getIterator());
}

LogicalResult verifyProduct(Product op) {
  if (op.getDepth().hasCoordinates())
    return op.emitOpError("needs a depth without coordinates, not ") << op.getDepth().str();
  if (failed(verifyMatrix(op, op.getA())))
    return failure();
  for (MatrixAttr matrix : op.getBs())
    if (failed(verifyMatrix(op, matrix)))
      return failure();
  Type accumulator = getComputeType(op.getFactorType());
  if (failed(verifyOpKind(op, 2, SmallVector<Type>(op.getBs().size(), accumulator))))
    return failure();
  return op.getPrologue() ? verifyPrologue(op, *op.getPrologue(), accumulator) : success();
}

} // namespace

void GraphDialect::registerOpKinds() {
  addOperations<
#define GET_OP_LIST
#include "dialects/graph/OpKinds.cpp.inc"
      >();
}

// Op-kinds

LogicalResult RowsOp::verifyRegions() {
  if (failed(verifyOpKind(*this, 1, {})))
    return failure();
  if (!getBody()->getOps<RowScanOp>().empty() && !getBody()->getOps<RowReduceOp>().empty())
    return emitOpError("cannot both scan and reduce");
  if (!getInPlace())
    return success();
  if (getNumResults() != 1 || getInputs().empty() || getOperand(0).getType() != getType(0))
    return emitOpError("is in place, so it needs one result of the type of operand 0");
  if (!getOperand(0).hasOneUse() || !getOperand(0).getDefiningOp<OpKind>())
    return emitOpError("may overwrite only an op-kind's result that has no other use");
  return success();
}

LogicalResult MatmulOp::verifyRegions() {
  if (!llvm::all_of(*getBody(), llvm::IsaPred<StoreOp>))
    return emitOpError("may only store; a product with other work is a graph.fused_region");
  return verifyProduct(*this);
}

LogicalResult FusedRegionOp::verifyRegions() { return verifyProduct(*this); }
LogicalResult GatedOp::verifyRegions() { return verifyProduct(*this); }

// Loads and stores

void LoadOp::build(OpBuilder &builder, OperationState &state, Type type, const Address &address) {
  build(builder, state, type, address.tensor, address.offset, address.extra,
        getGuardsAttr(builder.getContext(), address.guards), address.mask);
}

void StoreOp::build(OpBuilder &builder, OperationState &state, Value value,
                    const Address &address) {
  build(builder, state, value, address.tensor, address.offset, address.extra,
        getGuardsAttr(builder.getContext(), address.guards), address.mask);
}

TensorType LoadOp::getTensorType() {
  return typeOf((*this)->getParentOp()->getOperand(getTensor()));
}

TensorType StoreOp::getTensorType() {
  return typeOf((*this)->getParentOp()->getResult(getTensor()));
}

LogicalResult LoadOp::verify() {
  return verifyAccess(*this, getTensor(), (*this)->getParentOp()->getOperandTypes(), "operand",
                      getType());
}

LogicalResult StoreOp::verify() {
  return verifyAccess(*this, getTensor(), (*this)->getParentOp()->getResultTypes(), "result",
                      getValue().getType());
}

// Expressions

Dims getExpressions(Operation *bodyOp) {
  return TypeSwitch<Operation *, Dims>(bodyOp)
      .Case([](IndexOp op) { return Dims{op.getValue()}; })
      .Case<LoadOp, StoreOp>([](auto op) {
        Dims expressions{op.getOffset()};
        llvm::append_range(expressions, op.getGuards());
        return expressions;
      })
      .Default(Dims());
}

void rewriteExpressions(Block &block, llvm::function_ref<Dim(const Dim &)> rewrite) {
  for (Operation &inner : block) {
    TypeSwitch<Operation *>(&inner)
        .Case([&](IndexOp op) { op.setValue(rewrite(op.getValue())); })
        .Case<LoadOp, StoreOp>([&](auto op) {
          op.setOffset(rewrite(op.getOffset()));
          op.setWhereAttr(
              getGuardsAttr(op.getContext(), llvm::map_to_vector(op.getGuards(), rewrite)));
        });
  }
}

RowUniformity::RowUniformity(OpKind op) {
  unsigned last = op.getDomain().size() - 1;
  auto usesRow = [&](const Dim &expression) { return expression.dependsOn(last); };
  auto isUniform = [&](Value value) { return isRowUniform(value); };
  for (Operation &inner : *op.getBody()) {
    if (isa<RowScanOp>(inner) || (isa<StoreOp>(inner) && op.getTiedOperand(0)))
      continue;
    if (isa<RowReduceOp>(inner) || (llvm::none_of(getExpressions(&inner), usesRow) &&
                                    llvm::all_of(inner.getOperands(), isUniform)))
      uniform.insert(&inner);
  }
}

} // namespace warpsmith::graph
