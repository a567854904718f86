#include "dialects/graph/Caches.h"

using namespace mlir;

namespace warpsmith::graph {

bool mentions(const Dim &value, const Dim &symbol) {
  return llvm::is_contained(value.symbols(), *symbol.getSymbol());
}

std::optional<Cache> matchCache(OpOperand &output) {
  auto concat = output.get().getDefiningOp<ConcatOp>();
  auto input = concat ? dyn_cast<BlockArgument>(concat.getInputs().front()) : nullptr;
  if (!input || int64_t(concat.getAxis()) + 1 == rankOf(concat))
    return std::nullopt;
  unsigned axis = concat.getAxis();
  Dim before = shapeOf(input)[axis], after = shapeOf(concat)[axis];
  auto isLength = [&](const Dim &extent) { return mentions(extent, before); };
  if (!before.getSymbol() || isLength(after - before) ||
      llvm::count_if(shapeOf(input), isLength) != 1)
    return std::nullopt;
  return Cache{input, output.getOperandNumber(), axis, {before, after}};
}

std::optional<CacheExtents> getCacheExtents(func::FuncOp model) {
  auto extents = model->getAttrOfType<sym::DimsAttr>(cacheAttr);
  if (!extents)
    return std::nullopt;
  return CacheExtents{extents.getValues()[0], extents.getValues()[1]};
}

std::optional<unsigned> getContinuedInput(func::FuncOp model, unsigned output) {
  auto input = model.getResultAttrOfType<IntegerAttr>(output, growsAttr);
  return input ? std::optional<unsigned>(input.getInt()) : std::nullopt;
}

bool hasCaches(func::FuncOp model) {
  return model->hasAttr(cacheAttr) ||
         llvm::any_of(llvm::seq(model.getNumResults()),
                      [&](unsigned output) { return getContinuedInput(model, output); });
}

Value getAppendedTo(OpResult result) {
  auto operands = result.getOwner()->getAttrOfType<DenseI32ArrayAttr>(appendsAttr);
  int operand = operands ? operands[result.getResultNumber()] : -1;
  return operand < 0 ? Value() : result.getOwner()->getOperand(operand);
}

void setAppendedTo(OpResult result, Value tensor) {
  Operation *op = result.getOwner();
  SmallVector<int32_t> operands(op->getNumResults(), -1);
  if (auto known = op->getAttrOfType<DenseI32ArrayAttr>(appendsAttr))
    llvm::copy(known.asArrayRef(), operands.begin());
  operands[result.getResultNumber()] = int32_t(op->getNumOperands());
  op->insertOperands(op->getNumOperands(), tensor);
  op->setDiscardableAttr(appendsAttr, DenseI32ArrayAttr::get(op->getContext(), operands));
}

Value findAppender(Value tensor) {
  if (tensor.hasOneUse())
    for (OpResult result : tensor.user_begin()->getResults())
      if (getAppendedTo(result) == tensor)
        return result;
  return nullptr;
}

LogicalResult verifyAppends(Operation *op) {
  if (!op->hasAttr(appendsAttr))
    return success();
  auto operands = op->getAttrOfType<DenseI32ArrayAttr>(appendsAttr);
  auto isUnknown = [&](int32_t operand) { return operand >= int64_t(op->getNumOperands()); };
  if (!operands || operands.size() != op->getNumResults() ||
      llvm::any_of(operands.asArrayRef(), isUnknown))
    return op->emitOpError("needs an operand's number, or -1, for each result in ") << appendsAttr;
  for (OpResult result : op->getResults())
    if (Value old = getAppendedTo(result);
        old && (old.getType() != result.getType() || findAppender(old) != result ||
                !old.getDefiningOp() || old.getDefiningOp<ConstantOp>()))
      return op->emitOpError("may append only to an op-kind's result of the same type that has no "
                             "other use");
  return success();
}

bool usesDeviceLength(const Dim &value) {
  return llvm::is_contained(value.symbols(), cache::length);
}

static Dim extreme(const Dim &size, bool greatest);

static Dim extreme(const Atom &atom, bool greatest) {
  if (!usesDeviceLength(Dim::of(atom)))
    return Dim::of(atom);
  if (atom.isLeaf())
    return greatest ? Dim::symbol(cache::longest) : 0;
  Dim lhs = extreme(atom.lhs, greatest);
  if (atom.kind == Atom::Kind::FloorDiv)
    return floorDiv(lhs,
                    usesDeviceLength(atom.rhs) ? max(extreme(atom.rhs, !greatest), 1) : atom.rhs);
  Dim rhs = extreme(atom.rhs, greatest);
  return atom.kind == Atom::Kind::Min ? min(lhs, rhs) : max(lhs, rhs);
}

/// The greatest or least value of `size`, term by term. Factors of sizes are never negative.
static Dim extreme(const Dim &size, bool greatest) {
  Dim sum;
  for (const Term &term : size.terms()) {
    Dim part = term.coefficient;
    for (const Atom &atom : term.factors)
      part *= extreme(atom, greatest == (term.coefficient > 0));
    sum += part;
  }
  return sum;
}

Dim boundOnHost(const Dim &size) {
  return usesDeviceLength(size) ? extreme(size, /*greatest=*/true) : size;
}

} // namespace warpsmith::graph
