#include "dialects/graph/evaluate/Evaluate.h"

#include "dialects/graph/Control.h"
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

LogicalResult checkRequirements(func::FuncOp model, ArrayRef<RequireAttr> requirements,
                                const SymbolValues &symbols) {
  for (RequireAttr required : requirements) {
    Extents sides = evaluateShape({required.getLhs(), required.getRhs()}, symbols);
    bool equal = required.getRelation() == Relation::Equal;
    if (equal ? sides[0] != sides[1] : sides[0] > sides[1])
      return emitError(model.getLoc())
             << fmt::format("{} ({} {} {})", required.getMessage().str(), sides[0],
                            equal ? "is not" : "exceeds", sides[1]);
  }
  return success();
}

LogicalResult checkSymbols(func::FuncOp model, const SymbolValues &symbols) {
  Ranges ranges = getRanges(model);
  for (const auto &[name, value] : symbols)
    if (Interval range = ranges.getSymbol(name); value < range.lo || value > range.hi)
      return emitError(model.getLoc())
             << fmt::format("{} is {}, outside its range {}..{}", name, value, range.lo, range.hi);
  return checkRequirements(model, placeRequirements(model).lookup(nullptr), symbols);
}

using Arrays = SmallVector<Array, 1>;

/// Evaluates functions, whose control ops add to the symbols.
struct Interpreter {
  FailureOr<Arrays> call(func::FuncOp function, ArrayRef<const Array *> inputs);
  FailureOr<Arrays> evaluate(Operation *op, ArrayRef<const Array *> operands, bool decides);
  FailureOr<Arrays> repeat(LoopOp loop, ArrayRef<const Array *> operands);

  SymbolValues symbols;
  OpKindEvaluator evaluateKind;
};

FailureOr<Arrays> Interpreter::repeat(LoopOp loop, ArrayRef<const Array *> operands) {
  for (StringRef name : getDefinedSymbols(loop))
    symbols[name.str()] = 0;
  size_t carried = loop.getCarried();
  Arrays results(loop.getNumResults());
  SmallVector<const Array *> inputs(operands);
  for (size_t i = 0; i < carried; ++i)
    inputs[i] = &(results[i] = *operands[i]);

  int64_t count = evaluateDim(loop.getCount(), symbols);
  for (int64_t &done = symbols[loop.getSymbol().str()];
       done < count && (!loop.getConditional() || results[0].elements[0].integer); ++done) {
    FailureOr<Arrays> next = call(loop.getFunction(), inputs);
    if (failed(next))
      return failure();
    for (auto [i, array] : llvm::enumerate(*next)) {
      if (i < carried)
        results[i] = std::move(array);
      else
        llvm::append_range(results[i].elements, array.elements);
    }
  }
  for (auto [array, result] : llvm::zip(results, loop.getResults())) {
    array.elementType = elementTypeOf(result);
    array.shape = evaluateShape(shapeOf(result), symbols);
  }
  return results;
}

FailureOr<Arrays> Interpreter::evaluate(Operation *op, ArrayRef<const Array *> operands,
                                        bool decides) {
  if (auto loop = dyn_cast<LoopOp>(op))
    return repeat(loop, operands);
  Arrays results;
  if (auto read = dyn_cast<ReadOp>(op)) {
    symbols[read.getSymbol().str()] = operands[0]->elements[0].integer;
    return results;
  }
  if (!isPrimitive(op))
    return evaluateKind(op, operands, symbols);
  FailureOr<Array> result =
      evaluatePrimitive(op, operands, symbols, decides ? Arithmetic::OwnType : Arithmetic::Float64,
                        getOwnWindows(op));
  if (failed(result))
    return failure();
  results.push_back(std::move(*result));
  return results;
}

FailureOr<Arrays> Interpreter::call(func::FuncOp function, ArrayRef<const Array *> inputs) {
  Block &body = function.front();
  DenseSet<Value> deciding = findFloatsBehind(body, isDecision);
  auto requirements = placeRequirements(function);
  if (failed(checkRequirements(function, requirements.lookup(nullptr), symbols)))
    return failure();

  // A tensor is dropped after its last use: in float64 a large model would not fit otherwise.
  struct Live {
    Array array;
    unsigned usesLeft;
  };
  DenseMap<Value, Live> live;
  for (auto [argument, input] : llvm::zip(function.getArguments(), inputs))
    live[argument] = {*input, argument.getNumUses()};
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
    FailureOr<Arrays> arrays =
        evaluate(&op, operands, isPrimitive(&op) && isBehindDecision(&op, deciding));
    if (failed(arrays) || failed(checkRequirements(function, requirements.lookup(&op), symbols)))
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
  symbols->emplace(seedSymbol, 0);
  return Interpreter{std::move(*symbols), evaluateKind}.call(
      model, llvm::to_vector(llvm::make_pointer_range(inputs)));
}

} // namespace warpsmith::graph
