#include "dialects/graph/evaluate/Evaluate.h"

#include "dialects/graph/Decisions.h"
#include "dialects/graph/Model.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// Whether the op makes a decision, or a float that one depends on.
bool isBehindDecision(Operation *op, const DenseSet<Value> &deciding) {
  auto map = dyn_cast<MapOp>(op);
  return deciding.contains(op->getResult(0)) || (map && llvm::any_of(*map.getBody(), isDecision));
}

/// The windows that only this op, a product, reads. They are many times the size of their operand,
/// so the product makes them one at a time.
UnfoldOp getOwnWindows(Operation *op) {
  auto dot = dyn_cast<DotOp>(op);
  UnfoldOp windows = dot ? UnfoldOp::findBehind(dot.getLhs()) : nullptr;
  return windows && windows->hasOneUse() && dot.getLhs().hasOneUse() ? windows : nullptr;
}

LogicalResult checkSymbols(func::FuncOp model, const SymbolValues &symbols) {
  Ranges ranges = getRanges(model);
  for (const auto &[name, value] : symbols)
    if (Interval range = ranges.getSymbol(name); value < range.lo || value > range.hi)
      return emitError(model.getLoc())
             << fmt::format("{} is {}, outside its range {}..{}", name, value, range.lo, range.hi);
  for (RequireAttr required : getRequirements(model)) {
    Extents sides = evaluateShape({required.getLhs(), required.getRhs()}, symbols);
    bool equal = required.getRelation() == Relation::Equal;
    if (equal ? sides[0] != sides[1] : sides[0] > sides[1])
      return emitError(model.getLoc())
             << fmt::format("{} ({} {} {})", required.getMessage().str(), sides[0],
                            equal ? "is not" : "exceeds", sides[1]);
  }
  return success();
}

} // namespace

int64_t evaluateDim(const Dim &dim, const SymbolValues &symbols, ArrayRef<int64_t> coordinates) {
  auto valueOf = [&](StringRef name) { return lookUp(symbols, name); };
  return dim.evaluate(valueOf, coordinates).value_or(-1);
}

Extents evaluateShape(ArrayRef<Dim> shape, const SymbolValues &symbols) {
  return llvm::map_to_vector<4>(shape, [&](const Dim &dim) { return evaluateDim(dim, symbols); });
}

FailureOr<SymbolValues> bindSymbols(func::FuncOp model, ArrayRef<Array> inputs) {
  if (inputs.size() != model.getNumArguments())
    return emitError(model.getLoc())
           << "the model takes " << model.getNumArguments() << " inputs, not " << inputs.size();
  SymbolValues symbols;
  for (auto [argument, input] : llvm::zip(model.getArguments(), inputs))
    for (auto [dim, extent] : llvm::zip(shapeOf(argument), input.shape))
      if (std::optional<StringRef> name = dim.getSymbol())
        symbols.emplace(*name, extent);
  for (auto [argument, input] : llvm::zip(model.getArguments(), inputs))
    if (Extents expected = evaluateShape(shapeOf(argument), symbols); expected != input.shape)
      return emitError(model.getLoc()) << fmt::format(
                 "input '{}' has shape {}, but must be {}, which is {}",
                 getInputName(model, argument.getArgNumber()), toString(toDims(input.shape)),
                 toString(shapeOf(argument)), toString(toDims(expected)));
  if (failed(checkSymbols(model, symbols)))
    return failure();
  return symbols;
}

FailureOr<SmallVector<Array, 1>> evaluateModel(func::FuncOp model, ArrayRef<Array> inputs,
                                               OpKindEvaluator evaluateKind) {
  FailureOr<SymbolValues> symbols = bindSymbols(model, inputs);
  if (failed(symbols))
    return failure();
  Block &body = model.front();
  DenseSet<Value> deciding = findFloatsBehind(body, isDecision);

  auto evaluate = [&](Operation *op,
                      ArrayRef<const Array *> operands) -> FailureOr<SmallVector<Array, 1>> {
    if (!isPrimitive(op))
      return evaluateKind(op, operands, *symbols);
    FailureOr<Array> result = evaluatePrimitive(
        op, operands, *symbols,
        isBehindDecision(op, deciding) ? Arithmetic::OwnType : Arithmetic::Float64,
        getOwnWindows(op));
    if (failed(result))
      return failure();
    SmallVector<Array, 1> results;
    results.push_back(std::move(*result));
    return results;
  };

  // A tensor is dropped after its last use: in float64 a large model would not fit otherwise.
  struct Live {
    Array array;
    unsigned usesLeft;
  };
  DenseMap<Value, Live> live;
  for (auto [argument, input] : llvm::zip(model.getArguments(), inputs))
    live[argument] = {input, argument.getNumUses()};
  DenseSet<Operation *> deferred;
  for (DotOp dot : body.getOps<DotOp>())
    if (UnfoldOp windows = getOwnWindows(dot))
      deferred.insert_range(ArrayRef<Operation *>{windows, dot.getLhs().getDefiningOp()});
  for (Operation &op : body.without_terminator()) {
    if (deferred.contains(&op))
      continue;
    SmallVector<Value> sources(op.getOperands());
    if (UnfoldOp windows = getOwnWindows(&op))
      sources.front() = windows.getInput();
    auto operands = llvm::map_to_vector(
        sources, [&](Value operand) -> const Array * { return &live.at(operand).array; });
    FailureOr<SmallVector<Array, 1>> arrays = evaluate(&op, operands);
    if (failed(arrays))
      return failure();
    for (Value operand : sources)
      if (--live[operand].usesLeft == 0)
        live.erase(operand);
    for (auto [result, array] : llvm::zip(op.getResults(), *arrays))
      live[result] = {std::move(array), result.getNumUses()};
  }
  return llvm::map_to_vector<1>(body.getTerminator()->getOperands(),
                                [&](Value output) { return live.at(output).array; });
}

} // namespace warpsmith::graph
