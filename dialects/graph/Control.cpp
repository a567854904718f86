#include "dialects/graph/Control.h"

#include "dialects/graph/Model.h"

using namespace mlir;

#define GET_OP_CLASSES
#include "dialects/graph/Control.cpp.inc"

namespace warpsmith::graph {

LogicalResult ReadOp::verify() {
  if (rankOf(getInput()) != 0 || !elementTypeOf(getInput()).isSignlessInteger(64))
    return emitOpError("must read an i64 of rank 0");
  return success();
}

func::FuncOp LoopOp::getFunction() {
  return SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(*this, getCalleeAttr());
}

LogicalResult LoopOp::verifySymbolUses(SymbolTableCollection &tables) {
  auto body = tables.lookupNearestSymbolFrom<func::FuncOp>(*this, getCalleeAttr());
  if (!body || body.isExternal() || !body.isPrivate())
    return emitOpError("must call a private function that has a body");
  if (getOperandTypes() != body.getArgumentTypes())
    return emitOpError("must pass the types that its function takes");
  size_t carried = getCarried();
  ArrayRef<Type> results = body.getResultTypes();
  if (carried > std::min<size_t>(results.size(), getNumOperands()) ||
      results.take_front(carried) != body.getArgumentTypes().take_front(carried))
    return emitOpError("must get back the types of the values that it carries");
  if (getConditional() &&
      (carried == 0 || results.front() != TensorType::get({}, IntegerType::get(getContext(), 1))))
    return emitOpError("is conditional, so it must first carry an i1 of rank 0");

  SmallVector<Type> expected(results);
  for (Type &type : llvm::drop_begin(expected, carried)) {
    auto row = cast<TensorType>(type);
    Dims shape{getConditional() ? Dim::symbol(getSymbol()) : getCount()};
    llvm::append_range(shape, row.getShape());
    type = row.withShape(shape);
  }
  if (getResultTypes() != ArrayRef(expected))
    return emitOpError("must give the carried values, then a stack of each other result");
  return success();
}

SmallVector<StringRef> getDefinedSymbols(Operation *op) {
  if (auto read = dyn_cast<ReadOp>(op))
    return {read.getSymbol()};
  auto loop = dyn_cast<LoopOp>(op);
  if (!loop)
    return {};
  SmallVector<StringRef> symbols{loop.getSymbol()};
  for (Operation &inner : loop.getFunction().getOps())
    llvm::append_range(symbols, getDefinedSymbols(&inner));
  return symbols;
}

DenseMap<Operation *, SmallVector<RequireAttr>> placeRequirements(func::FuncOp function) {
  llvm::StringMap<Operation *> definers;
  for (Operation &op : function.getOps())
    for (StringRef symbol : getDefinedSymbols(&op))
      definers[symbol] = &op;
  DenseMap<Operation *, SmallVector<RequireAttr>> placed;
  for (RequireAttr required : getRequirements(function)) {
    Operation *last = nullptr;
    for (const Dim &side : {required.getLhs(), required.getRhs()})
      for (const std::string &symbol : side.symbols())
        if (Operation *op = definers.lookup(symbol); op && (!last || last->isBeforeInBlock(op)))
          last = op;
    placed[last].push_back(required);
  }
  return placed;
}

} // namespace warpsmith::graph
