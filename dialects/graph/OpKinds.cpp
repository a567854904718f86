#include "dialects/graph/OpKinds.h"

#include "dialects/graph/Caches.h"
#include "dialects/graph/FusionMarks.h"
#include "dialects/graph/Moments.h"
#include "dialects/graph/Sequences.h"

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
    if (!isScalarArithmetic(inner) && !isa<IndexOp, LoadOp, StoreOp, RowReduceOp, RowScanOp>(inner))
      return inner.emitOpError("cannot be in a scalar body");
    if (isa<RowReduceOp, RowScanOp>(inner))
      if (Type type = inner.getResult(0).getType();
          type.isInteger(1) || type != getComputeType(type))
        return inner.emitOpError("cannot combine elements of type ") << type;
    for (const Dim &expression : getExpressions(&inner))
      if (expression.coordinateCount() > op.getDomain().size())
        return inner.emitOpError()
               << "uses i" << expression.coordinateCount() - 1 << ", but the domain has "
               << op.getDomain().size() << " coordinates";
  }
  return success();
}

LogicalResult verifyWindow(OpKind op, MatrixAttr matrix) {
  auto product = dyn_cast<Product>(*op);
  if (!product || matrix != product.getA() || llvm::is_contained(product.getBs(), matrix) ||
      (isCode(product.getFactorType()) && !product.getFactorType().isInteger(8)))
    return op.emitOpError("may have a window only on a product's left factor, and on no codes but "
                          "8-bit integers");
  WindowAttr window = matrix.getWindow();
  if (product.getColumnsOfA() != Dim(window.countTaps()) * window.getSlots())
    return op.emitOpError("needs a column of A for each slot of each tap of its window");
  for (WindowAxisAttr axis : window.getAxes())
    if (axis.getBefore().coordinateCount() + 2 > std::max<size_t>(op.getDomain().size(), 2))
      return op.emitOpError("may use only batch coordinates in the padding of a window");
  return success();
}

LogicalResult verifyMatrix(OpKind op, MatrixAttr matrix, MatrixAttr first) {
  if (matrix.getOperand() >= op->getNumOperands())
    return op.emitOpError("has a matrix in operand ")
           << matrix.getOperand() << ", but there are only " << op->getNumOperands();
  if (matrix.getOffset().coordinateCount() + 2 > std::max<size_t>(op.getDomain().size(), 2) ||
      matrix.getRowStride().hasCoordinates() || matrix.getColumnStride().hasCoordinates())
    return op.emitOpError("may use only batch coordinates in a matrix, and only in its offset");
  if (matrix.getWindow() && failed(verifyWindow(op, matrix)))
    return failure();
  Type type = elementTypeOf(op->getOperand(matrix.getOperand()));
  Type expected = elementTypeOf(op->getOperand(first.getOperand()));
  if (type != expected)
    return op.emitOpError("needs factors of one type, not ") << expected << " and " << type;
  return success();
}

/// Checks a block that turns one scalar into another.
LogicalResult verifyFilter(OpKind op, Block &block, Type type, StringRef noun) {
  auto yield = block.empty() ? nullptr : dyn_cast<YieldOp>(block.back());
  if (block.getArgumentTypes() != TypeRange(type) || !yield ||
      yield->getOperandTypes() != TypeRange(type))
    return op.emitOpError("must have a ") << noun << " that takes and yields one " << type;
  for (Operation &inner : block)
    if (isa<StoreOp, RowReduceOp>(inner))
      return inner.emitOpError("cannot be in a ") << noun;
  return verifyScalarOps(op, block.begin(), yield->getIterator());
}

LogicalResult verifyBlocks(Product op, BlocksAttr blocks) {
  auto isEach = [&](ArrayRef<MatrixAttr> list) {
    return list.empty() || list.size() == op.getBs().size();
  };
  if (!op.isQuantized() || blocks.getSize() < 16 || !llvm::isPowerOf2_64(blocks.getSize()) ||
      !isEach(blocks.getScales()) || !isEach(blocks.getZeros()))
    return op.emitOpError("needs codes for its blocks, a size that is a power of two from 16, and "
                          "scales and zeros for all right factors or none");
  MatrixAttr left = blocks.getLeftScales();
  if (op.hasPreparedCodes() ? bool(left)
                            : !left || blocks.getScales().empty() || !blocks.getZeros().empty())
    return op.emitOpError("needs scales for A exactly if A is codes, and then B has only scales");
  for (ArrayRef<MatrixAttr> list : {blocks.getScales(), blocks.getZeros()})
    for (MatrixAttr matrix : list)
      if (failed(verifyMatrix(op, matrix, list.front())))
        return failure();
  return left ? verifyMatrix(op, left, blocks.getScales().front()) : success();
}

LogicalResult verifyCodes(Product op) {
  Type left = op.getFactorType(), right = op.getRightType();
  if (op.getPrologue() || right.isUnsignedInteger() || isa<Float8E8M0FNUType>(right) ||
      isa<Float8E8M0FNUType>(left))
    return op.emitOpError("is quantised, so it needs signed codes and no prologue");
  if (!op.hasPreparedCodes() && !right.isFloat(left.getIntOrFloatBitWidth()))
    return op.emitOpError("cannot multiply codes of ") << left << " and " << right;
  return success();
}

LogicalResult verifyGroups(Product op, GroupsAttr groups) {
  if (!op.getBatch().empty() || op.getA().getWindow() || op.getChainAttr() ||
      !getMomentStores(*op.getBody()).empty())
    return op.emitOpError("has groups, so it cannot have a batch, a window, a chain or moments");
  if (groups.getCount() < 1 || groups.getStride() < 1 ||
      groups.getCount() > INT32_MAX / groups.getStride())
    return op.emitOpError("needs a positive count and stride of groups, with a product below 2^31");
  auto holdsI32 = [&](unsigned operand) {
    return operand < op->getNumOperands() && rankOf(op->getOperand(operand)) == 1 &&
           elementTypeOf(op->getOperand(operand)).isSignlessInteger(32);
  };
  RunsAttr runs = groups.getRuns();
  if (!holdsI32(groups.getOperand()) || (runs && !holdsI32(runs.getOperand())))
    return op.emitOpError("needs its groups and runs in vectors of i32");
  if (shapeOf(op->getOperand(groups.getOperand()))[0] != op.getM())
    return op.emitOpError("needs a group for each of its ") << op.getM().str() << " rows";
  if (runs && (runs.getLongest().hasCoordinates() || runs.getLongest() == 0))
    return op.emitOpError("cannot have runs of at most ") << runs.getLongest().str() << " rows";
  if (std::optional<unsigned> sources = groups.getSources()) {
    if (!holdsI32(*sources) || shapeOf(op->getOperand(*sources))[0] != op.getM())
      return op.emitOpError("needs an i32 source for each of its rows");
    if (op.getA().getRowStride().getConstant().value_or(0) < 1 ||
        op.getA().getColumnStride() != 1 ||
        !isa<Float16Type, BFloat16Type, Float32Type>(op.getFactorType()))
      return op.emitOpError("gathers only contiguous rows of f16, bf16 or f32, at a fixed pitch");
  }
  return success();
}

LogicalResult verifyProduct(Product op) {
  if (op.getDepth().hasCoordinates())
    return op.emitOpError("needs a depth without coordinates, not ") << op.getDepth().str();
  if (failed(verifyMatrix(op, op.getA(), op.getA())))
    return failure();
  MatrixAttr b = op.getBs().front();
  if (failed(verifyMatrix(op, b, b)))
    return failure();
  for (MatrixAttr matrix : op.getBs())
    if (failed(verifyMatrix(op, matrix, op.isQuantized() || op.multipliesBytes() ? b : op.getA())))
      return failure();
  if (op.multipliesBytes() && op.getPrologue())
    return op.emitOpError("multiplies 8-bit integers, so it cannot have a prologue");
  if ((op.isQuantized() && failed(verifyCodes(op))) ||
      (op.getBlocksAttr() && failed(verifyBlocks(op, op.getBlocksAttr()))) ||
      (op.getGroupsAttr() && failed(verifyGroups(op, op.getGroupsAttr()))))
    return failure();
  if (ChainAttr chain = op.getChainAttr()) {
    if (failed(verifyMatrix(op, chain.getB(), op.getA())))
      return failure();
    if (!op.getPrologue() || !op.getFactorType().isFloat(16) || chain.getDepth().hasCoordinates())
      return op.emitOpError("needs a prologue, factors of 16 bits and a fixed depth for its chain");
  }
  Type accumulator = getComputeType(op.getFactorType());
  if (failed(verifyOpKind(op, 2, SmallVector<Type>(op.getBs().size(), accumulator))))
    return failure();
  return op.getPrologue() ? verifyFilter(op, *op.getPrologue(), accumulator, "prologue")
                          : success();
}

LogicalResult verifyHeads(AttentionOp op) {
  if (failed(verifyMatrix(op, op.getQ(), op.getQ())))
    return failure();
  int64_t largest = op.getFactorType().isFloat(16) ? op.maxLatentSize : op.maxHeadSize;
  for (const Dim &size : {Dim(op.getDepthAttr().getInt()), op.getDomain().back()})
    if (int64_t known = size.getConstant().value_or(0); known < 1 || known > largest)
      return op.emitOpError("needs head sizes from 1 to ") << largest << ", not " << size.str();
  for (MatrixAttr matrix : {op.getQ(), op.getK(), op.getV()}) {
    if (failed(verifyMatrix(op, matrix, op.getQ())))
      return failure();
    if (!isa<Float16Type, BFloat16Type, Float32Type>(op.getFactorType()))
      return op.emitOpError("needs f16, bf16 or f32 factors, not ") << op.getFactorType();
    if (op->getParentOp()->hasAttr(unalignedAttr))
      continue;
    int64_t unit = 128 / op.getFactorType().getIntOrFloatBitWidth();
    if (matrix.getColumnStride() != 1 || matrix.getRowStride().knownDivisor() % unit != 0 ||
        matrix.getOffset().knownDivisor() % unit != 0)
      return op.emitOpError("needs contiguous rows that start at multiples of 16 bytes");
  }
  return success();
}

LogicalResult verifyPlace(AttentionOp op, PlaceAttr place, StringRef name, unsigned bits,
                          size_t coordinates) {
  if (place && (place.getOperand() >= op.getNumOperands() ||
                !elementTypeOf(op.getOperand(place.getOperand())).isInteger(bits) ||
                place.getOffset().coordinateCount() > coordinates))
    return op.emitOpError("needs '") << name << "' in an operand of i" << bits
                                     << ", at an offset over " << coordinates << " coordinates";
  return success();
}

} // namespace

void GraphDialect::registerOpKinds() {
  addOperations<
#define GET_OP_LIST
#include "dialects/graph/OpKinds.cpp.inc"
      >();
}

// Op-kinds

LogicalResult verifyOpKind(OpKind op, size_t leastRank, TypeRange arguments) {
  ArrayRef<Dim> domain = op.getDomain();
  if (domain.size() < leastRank || llvm::any_of(domain, std::mem_fn(&Dim::hasCoordinates)))
    return op.emitOpError("needs a domain of at least ")
           << leastRank << " extents without coordinates, not " << toString(domain);
  Block &body = *op.getBody();
  if (body.getArgumentTypes() != arguments)
    return op.emitOpError("must have a body that takes (") << arguments << ")";
  if (isa<AttentionOp, RecurrenceOp, FourierOp>(*op) && !body.getOps<RowReduceOp>().empty())
    return op.emitOpError("cannot reduce in its body");
  if (failed(verifyScalarOps(op, body.begin(), body.end())) || failed(verifyAppends(op)))
    return failure();

  for (RowReduceOp reduce : body.getOps<RowReduceOp>())
    if (uint64_t segment = reduce.getSegment();
        segment && (!isa<Product>(*op) || !llvm::isPowerOf2_64(segment) ||
                    domain.back().knownDivisor() % segment != 0))
      return reduce.emitOpError("needs a product whose rows are whole segments, of a power of two");

  llvm::SmallBitVector stored(op->getNumResults());
  for (StoreOp store : body.getOps<StoreOp>())
    stored.set(store.getTensor());
  if (!stored.all())
    return op.emitOpError("never stores to result ") << stored.find_first_unset();
  return success();
}

LogicalResult RowsOp::verifyRegions() {
  if (failed(verifyOpKind(*this, 1, {})))
    return failure();
  if (!getBody()->getOps<RowScanOp>().empty() && !getBody()->getOps<RowReduceOp>().empty())
    return emitOpError("cannot both scan and reduce");
  if (llvm::hasNItemsOrMore(getBody()->getOps<RowScanOp>(), 2))
    return emitOpError("cannot scan twice");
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

LogicalResult AttentionOp::verifyRegions() {
  Type f32 = Float32Type::get(getContext());
  if (failed(verifyOpKind(*this, 2, SmallVector<Type>(getLogSumExp() ? 2 : 1, f32))) ||
      failed(verifyHeads(*this)) ||
      failed(verifyPlace(*this, getValidAttr(), "valid", 64, getBatch().size())) ||
      failed(verifyPlace(*this, getSpansAttr(), "spans", 32, getBatch().size() + 1)) ||
      failed(verifyPlace(*this, getModerateAttr(), "moderate", 8, getBatch().size())) ||
      failed(verifySequences(*this)))
    return failure();
  if (getModerate() &&
      (!getSpans() || getModerateAttr().getOffset().knownDivisor() % moderateFlags))
    return emitOpError("needs 'spans' beside 'moderate', whose offset is a multiple of ")
           << moderateFlags;
  if (getKeys().hasCoordinates())
    return emitOpError("needs a key count without coordinates, not ") << getKeys().str();
  if (!getScale().isFiniteNonZero() || getScale().isNegative())
    return emitOpError("needs a positive, finite scale");
  for (const Dim &guard : getGuards())
    if (!isBandEdge(guard, getDomain().size()))
      return emitOpError("has a guard that is not the edge of a band: ") << guard.str();
  return getScore() ? verifyFilter(*this, *getScore(), f32, "score region") : success();
}

LogicalResult FourierOp::verifyRegions() {
  Type f32 = Float32Type::get(getContext());
  if (failed(verifyOpKind(*this, 2, f32)))
    return failure();
  ArrayRef<Dim> shape = getInputs().empty() ? ArrayRef<Dim>() : shapeOf(getOperand(0));
  if (shape.size() != 3 || elementTypeOf(getOperand(0)) != f32 ||
      !canTransform(shape[1].getConstant().value_or(0)) || (shape[2] != 1 && shape[2] != 2))
    return emitOpError("needs signals of f32 with 1 or 2 parts, and a length from 2 to ")
           << maxLength << " that has no prime factor over " << maxPrime;
  int64_t columns = getDomain().back().getConstant().value_or(0);
  if (getDomain().size() != 2 || getDomain().front() != shape[0] || columns < 2 || columns % 2 ||
      columns > 2 * getLength())
    return emitOpError("needs a row for each signal, with two columns for each of its first bins");
  return success();
}

bool FourierOp::canTransform(int64_t length) {
  if (length < 2 || length > maxLength)
    return false;
  for (int64_t factor = 2; factor <= maxPrime; ++factor)
    while (length % factor == 0)
      length /= factor;
  return length == 1;
}

bool isLogSumExp(Value scalar) {
  auto op = dyn_cast_if_present<AttentionOp>(scalar.getParentBlock()->getParentOp());
  return op && scalar == op.getLogSumExp();
}

bool isBandEdge(const Dim &guard, unsigned rank) {
  Dim query = Dim::coordinate(rank - 2), key = Dim::coordinate(rank - 1);
  const Dim slopes[] = {query - key, key - query, -key, key};
  return llvm::any_of(slopes, [&](const Dim &slope) { return !(guard - slope).hasCoordinates(); });
}

// Loads and stores

void LoadOp::build(OpBuilder &builder, OperationState &state, Type type, const Address &address) {
  build(builder, state, type, address.tensor, address.offset, address.extra,
        getGuardsAttr(builder.getContext(), address.guards), address.mask);
}

void StoreOp::build(OpBuilder &builder, OperationState &state, Value value,
                    const Address &address) {
  build(builder, state, value, address.tensor, address.offset, address.extra,
        getGuardsAttr(builder.getContext(), address.guards), address.mask, nullptr);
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
  auto parent = cast<OpKind>((*this)->getParentOp());
  if (failed(verifyAccess(*this, getTensor(), parent->getResultTypes(), "result",
                          getValue().getType())))
    return failure();
  if (getMoment() && failed(verifyMoment(*this)))
    return failure();
  if (!getCombine())
    return success();
  Type element = getTensorType().getElementType();
  auto rows = dyn_cast<RowsOp>(*parent);
  if (!rows || !rows.getInPlace() || !canCombineInPlace(element) ||
      dependsOnOrder(*getCombine(), element))
    return emitOpError("may combine only in place, and only where the order cannot matter");
  return success();
}

// Expressions

Dims getExpressions(Operation *bodyOp) {
  return TypeSwitch<Operation *, Dims>(bodyOp)
      .Case([](IndexOp op) { return Dims{op.getValue()}; })
      .Case([](CheckOp op) { return Dims(op.getGuards()); })
      .Case<LoadOp, StoreOp>([](auto op) {
        Dims expressions{op.getOffset()};
        llvm::append_range(expressions, op.getGuards());
        return expressions;
      })
      .Default(Dims());
}

void rewriteExpressions(Block &block, llvm::function_ref<Dim(const Dim &)> rewrite) {
  auto rewriteGuards = [&](auto op) {
    op.setWhereAttr(getGuardsAttr(op.getContext(), llvm::map_to_vector(op.getGuards(), rewrite)));
  };
  for (Operation &inner : block) {
    TypeSwitch<Operation *>(&inner)
        .Case<CheckOp>(rewriteGuards)
        .Case([&](IndexOp op) { op.setValue(rewrite(op.getValue())); })
        .Case<LoadOp, StoreOp>([&](auto op) {
          op.setOffset(rewrite(op.getOffset()));
          rewriteGuards(op);
        });
  }
}

RowUniformity::RowUniformity(OpKind op) {
  unsigned last = op.getDomain().size() - 1;
  auto usesRow = [&](const Dim &expression) { return expression.dependsOn(last); };
  auto isUniform = [&](Value value) { return isRowUniform(value); };
  for (Operation &inner : *op.getBody()) {
    auto reduce = dyn_cast<RowReduceOp>(inner);
    if (isa<RowScanOp>(inner) || (reduce && reduce.getSegment()) ||
        (isa<StoreOp>(inner) && (op.getTiedOperand(0) || isa<RecurrenceOp, FourierOp>(*op))))
      continue;
    if (reduce || (llvm::none_of(getExpressions(&inner), usesRow) &&
                   llvm::all_of(inner.getOperands(), isUniform)))
      uniform.insert(&inner);
  }
}

} // namespace warpsmith::graph
