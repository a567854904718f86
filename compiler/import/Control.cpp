// What the host does between launches: reading a value back, and repeating a body.

#include "dialects/graph/Control.h"

#include "compiler/import/Builder.h"
#include "dialects/graph/Constants.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/ScopeExit.h"

using namespace mlir;
using namespace warpsmith::graph;

namespace warpsmith::import {
namespace {

/// Whether two tensors are computed in the same few steps from the same tensors.
bool areEqual(Value a, Value b, int depth = 12) {
  Operation *first = a.getDefiningOp(), *second = b.getDefiningOp();
  if (a == b || depth == 0 || !first || !second || !isPrimitive(first))
    return a == b;
  DenseMap<Value, Value> scalars;
  return OperationEquivalence::isEquivalentTo(
      first, second,
      [&](Value x, Value y) {
        return success(isa<graph::TensorType>(x.getType()) ? areEqual(x, y, depth - 1)
                                                           : scalars.lookup(x) == y);
      },
      [&](Value x, Value y) { scalars[x] = y; }, OperationEquivalence::IgnoreLocations);
}

/// Ends a body's uses of the tensors around it, and returns those that became its last arguments.
/// What needs no input is computed again inside, so that weights are still constants there.
SmallVector<Value> isolate(Block &body) {
  SetVector<Value> outer;
  for (Operation &op : body)
    for (Value operand : op.getOperands())
      if (operand.getParentBlock() != &body)
        outer.insert(operand);

  OpBuilder builder = OpBuilder::atBlockBegin(&body);
  IRMapping inside;
  SmallVector<Value> captured;
  for (Value tensor : outer) {
    if (dependsOnInputs(tensor)) {
      captured.push_back(tensor);
      inside.map(tensor, body.addArgument(tensor.getType(), tensor.getLoc()));
    }
    for (SmallVector<Value> waiting{tensor}; !waiting.empty();) {
      Value next = waiting.pop_back_val();
      if (inside.contains(next))
        continue;
      Operation *op = next.getDefiningOp();
      auto missing = llvm::find_if(op->getOperands(), [&](Value x) { return !inside.contains(x); });
      if (missing == op->operand_end())
        builder.clone(*op, inside);
      else
        waiting.append({next, *missing});
    }
    tensor.replaceUsesWithIf(inside.lookup(tensor),
                             [&](OpOperand &use) { return use.getOwner()->getBlock() == &body; });
  }
  return captured;
}

} // namespace

std::string Builder::getNodeName() const { return mlir::cast<NameLoc>(loc).getName().str(); }

std::optional<Dim> Builder::getKnownDim(Value scalar) {
  auto known =
      getKnownElements(isa<FloatType>(elementTypeOf(scalar)) ? cast(scalar, i64()) : scalar);
  return known ? std::optional(simplify(known->front().numerator)) : std::nullopt;
}

Dim Builder::measure(Value scalar, std::optional<Dim> most, StringRef suffix) {
  if (std::optional<Dim> known = getKnownDim(scalar))
    return *known;
  scalar = cast(reshape(scalar, {}), i64());
  for (ReadOp earlier : ops.getInsertionBlock()->getOps<ReadOp>())
    if (areEqual(earlier.getInput(), scalar))
      return simplify(Dim::symbol(earlier.getSymbol()));

  std::string name = symbols.takeName(getNodeName() + suffix.str());
  symbols.declareInner(name, most ? symbols.getRanges().bounds(*most).hi : defaultDimLimit,
                       subject);
  ReadOp::create(ops, loc, scalar, name,
                 most ? sym::DimAttr::get(ops.getContext(), *most) : nullptr);
  if (most)
    requireAtMost(Dim::symbol(name), *most, "the size must be within its bound");
  return simplify(Dim::symbol(name));
}

Value Builder::getRandomKey(std::optional<int64_t> stream) {
  symbols.declare(seedSymbol, {0, UINT32_MAX});
  Value key = scramble(extent(Dim::symbol(seedSymbol)));
  Dims parts{stream ? *stream : -symbols.countDraw()};
  llvm::append_range(parts, symbols.getRounds());
  llvm::append_range(parts, symbols.getUnrolledRounds());
  for (const Dim &part : parts)
    key = scramble(map({key, extent(part)}, std::plus()));
  return key;
}

/// The finaliser of SplitMix64, after a step of its counter.
Value Builder::scramble(Value words) {
  auto word = [&](uint64_t bits) { return constant({i64(), {}, {ofInteger(int64_t(bits))}}); };
  return map({words, word(0x9e3779b97f4a7c15), word(0xbf58476d1ce4e5b9), word(0x94d049bb133111eb)},
             [](Expr x, Expr step, Expr first, Expr second) {
               auto fold = [](Expr z, int by) { return z ^ z.apply<arith::ShRUIOp>(by); };
               return fold(fold(fold((x + 1) * step, 30) * first, 27) * second, 31);
             });
}

/// Gives the results of a round the types that a loop needs, in the order of its function's.
SmallVector<Value> Builder::conformRound(const Round &round, ValueRange carried, StringRef index) {
  SmallVector<Value> results;
  if (round.goesOn)
    results.push_back(round.goesOn);
  for (auto [next, last] : llvm::zip_equal(round.carried, carried)) {
    requireSameType(last, next);
    results.push_back(conform(next, shapeOf(last), "a carried value must keep its shape"));
  }
  for (Value row : round.stacked) {
    if (getStorageBits(elementTypeOf(row)) < 8)
      fail("its body cannot give elements of {}", nameOf(elementTypeOf(row)));
    auto first = [&](const Dim &extent) { return extent.substituteSymbol(index, 0); };
    results.push_back(conform(row, llvm::map_to_vector(shapeOf(row), first),
                              "each round must give the same shape"));
  }
  return results;
}

SmallVector<Value> Builder::loop(const Dim &count, ArrayRef<Value> carried, Body buildBody) {
  auto module = ops.getInsertionBlock()->getParentOp()->getParentOfType<ModuleOp>();
  std::string index = symbols.takeName(getNodeName() + ".round");
  auto function = func::FuncOp::create(
      loc, fmt::format("body{}", llvm::range_size(module.getOps())), ops.getFunctionType({}, {}));
  function.setPrivate();
  module.push_back(function);
  Block &body = *function.addEntryBlock();
  for (Value value : carried)
    body.addArgument(value.getType(), value.getLoc());

  Symbols outer = symbols;
  OpBuilder::InsertPoint place = ops.saveInsertionPoint();
  auto leave = [&] {
    Symbols inner = std::exchange(symbols, outer);
    symbols.continueFrom(inner);
    ops.restoreInsertionPoint(place);
    return inner;
  };
  Round round;
  SmallVector<Value> results;
  try {
    ops.setInsertionPointToEnd(&body);
    symbols.enterBody(index, count, subject);
    round = buildBody(simplify(Dim::symbol(index)), llvm::to_vector_of<Value>(body.getArguments()));
    results = conformRound(round, body.getArguments(), index);
    func::ReturnOp::create(ops, loc, results);
  } catch (...) {
    leave();
    while (&module.getBody()->back() != function)
      module.getBody()->back().erase();
    function.erase();
    throw;
  }
  Symbols inner = leave();
  inner.attachTo(function);

  SmallVector<Value> operands(carried);
  Dim rounds = count;
  if (round.goesOn) {
    operands.insert(operands.begin(), fill({}, boolean(), 1));
    body.insertArgument(0U, round.goesOn.getType(), loc);
    symbols.declareInner(index, symbols.getRanges().bounds(count).hi, subject);
    rounds = Dim::symbol(index);
  }
  size_t carriedCount = operands.size();
  SmallVector<Type> types(ValueRange(results).getTypes());
  for (Type &type : llvm::drop_begin(types, carriedCount)) {
    auto row = mlir::cast<graph::TensorType>(type);
    Dims shape{rounds};
    llvm::append_range(shape, row.getShape());
    type = getType(shape, row.getElementType());
    for (const Dim &extent : row.getShape())
      for (const std::string &name : extent.symbols()) {
        if (outer.isKnown(name))
          continue;
        if (!provablyAtMost(count, 1))
          fail("the shape of a stacked output must not depend on values that its body computes");
        symbols.declareInner(name, inner.getRanges().getSymbol(name).hi, subject);
      }
  }

  eraseDeadOps(body);
  llvm::append_range(operands, isolate(body));
  function.setType(ops.getFunctionType(body.getArgumentTypes(), body.back().getOperandTypes()));
  auto op = LoopOp::create(ops, loc, types, function.getName(), operands, index, count,
                           carriedCount, bool(round.goesOn));
  return op.getResults().drop_front(round.goesOn ? 1 : 0);
}

void Builder::unrollRound(int64_t round, function_ref<void()> buildBody) {
  symbols.getUnrolledRounds().push_back(round);
  llvm::scope_exit leave([&] { symbols.getUnrolledRounds().pop_back(); });
  buildBody();
}

} // namespace warpsmith::import
