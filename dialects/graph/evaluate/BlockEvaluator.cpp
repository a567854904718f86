#include "dialects/graph/evaluate/BlockEvaluator.h"

#include "dialects/graph/Decisions.h"
#include "dialects/graph/Moments.h"

using namespace mlir;

namespace warpsmith::graph {

static Dim withValues(const Dim &dim, const SymbolValues &symbols) {
  return dim.substituteSymbols([&](StringRef name) { return lookUp(symbols, name); });
}

/// A uniform value has a row of one element.
static Scalar at(const Row &row, int64_t i) { return row[row.size() == 1 ? 0 : i]; }

BlockEvaluator::RowExpression::RowExpression(const Dim &dim, unsigned last) : dim(dim) {
  if (std::optional<Dim> along = dim.strideAlong(last))
    stride = along->getConstant();
}

void BlockEvaluator::RowExpression::evaluate(Extents point, int64_t length) {
  values.resize(length);
  for (int64_t i = 0; i < length; point.back() = ++i)
    values[i] = i > 0 && stride ? values[i - 1] + *stride : evaluateDim(dim, {}, point);
}

BlockEvaluator::BlockEvaluator(OpKind op, Block &block, BlockMemory &memory,
                               const SymbolValues &symbols)
    : memory(memory), isInPlace(op.getTiedOperand(0)) {
  if (auto product = dyn_cast<Product>(*op))
    rowCount = evaluateDim(product.getM(), symbols);
  RowUniformity uniformity(op);
  // As for primitives, floats that decide something are computed in their own type.
  DenseSet<Value> deciding = findScalarsBehind(block, isDecision);
  for (Value argument : block.getArguments())
    rows[argument];
  for (Operation &inner : block) {
    Step &step = steps.emplace_back(&inner, uniformity.isRowUniform(&inner));
    bool decides = inner.getNumResults() && deciding.contains(inner.getResult(0));
    step.function = getScalarFunction(&inner, decides ? Arithmetic::OwnType : Arithmetic::Float64);
    for (const Dim &expression : getExpressions(&inner))
      step.expressions.emplace_back(withValues(expression, symbols), op.getDomain().size() - 1);
    for (Value result : inner.getResults())
      rows[result];
  }
}

LogicalResult BlockEvaluator::run(const Extents &point, int64_t length) {
  for (Step &step : steps) {
    int64_t count = step.isUniform ? 1 : length;
    for (RowExpression &expression : step.expressions)
      expression.evaluate(point, count);
    auto store = dyn_cast<StoreOp>(step.op);
    if (failed(store && store.getMoment() ? addToPiece(store, step, point.end()[-2], count)
                                          : execute(step, count, length)))
      return failure();
  }
  return success();
}

LogicalResult BlockEvaluator::execute(const Step &step, int64_t count, int64_t length) {
  Operation *op = step.op;
  if (auto store = dyn_cast<StoreOp>(op))
    return execute(store, step, rowOf(store.getValue()), count);
  if (isa<YieldOp>(op))
    return success();
  Row &result = rowOf(op->getResult(0));
  result.assign(count, ofInteger(0));
  if (auto load = dyn_cast<LoadOp>(op)) {
    const Array &source = *memory.operands[load.getTensor()];
    return forEachAccess(step, load.getAddress(), source, count, [&](int64_t i, int64_t offset) {
      result[i] = source.elements[offset];
      return success();
    });
  }
  if (auto check = dyn_cast<CheckOp>(op))
    for (int64_t i = 0; i < count; ++i)
      if (!at(rowOf(check.getHolds()), i).integer &&
          llvm::all_of(step.expressions, [&](const auto &guard) { return guard.values[i] >= 0; }))
        return emitError(check.getLoc()) << check.getBefore() << "a value" << check.getAfter();
  if (isa<IndexOp>(op))
    llvm::transform(step.expressions[0].values, result.begin(), ofInteger);
  else if (isa<RowReduceOp, RowScanOp>(op))
    accumulate(op, length, result);
  else if (step.function)
    apply(step, result);
  else
    return op->emitOpError("cannot be evaluated");
  return success();
}

void BlockEvaluator::apply(const Step &step, Row &result) {
  auto inputs =
      llvm::map_to_vector(step.op->getOperands(), [&](Value value) { return &rowOf(value); });
  std::array<Scalar, 3> operands{};
  for (auto [i, scalar] : llvm::enumerate(result)) {
    for (auto [operand, input] : llvm::zip(operands, inputs))
      operand = at(*input, static_cast<int64_t>(i));
    scalar = step.function(operands.data());
  }
}

void BlockEvaluator::accumulate(Operation *op, int64_t length, Row &result) {
  auto reduce = dyn_cast<RowReduceOp>(op);
  ReduceKind kind = reduce ? reduce.getKind() : ReduceKind::Sum;
  Type type = op->getResult(0).getType();
  const Row &input = rowOf(op->getOperand(0));
  auto segment = static_cast<int64_t>(reduce ? reduce.getSegment() : 0);
  Scalar total = getIdentity(kind, type);
  for (int64_t i = 0; i < length; ++i) {
    total = combine(kind, isa<FloatType>(type), total, at(input, i));
    if (!reduce)
      result[i] = total;
    if (segment && (i + 1) % segment == 0)
      std::fill_n(&result[i + 1 - segment], segment, std::exchange(total, getIdentity(kind, type)));
  }
  if (reduce && !segment)
    result[0] = total;
}

/// The last row of a piece stores its moment. A log is of single rows, so it has no moments.
LogicalResult BlockEvaluator::addToPiece(StoreOp store, Step &step, int64_t row, int64_t count) {
  if (memory.log)
    return success();
  step.piece.push_back(rowOf(store.getValue()));
  if ((row + 1) % pieceRows && row + 1 < rowCount)
    return success();
  std::vector<Row> piece = std::exchange(step.piece, {});
  Row moments;
  for (int64_t column = 0; column < count; ++column) {
    double sum = 0, squares = 0;
    for (const Row &values : piece)
      sum += at(values, column).real;
    for (const Row &values : piece)
      squares += std::pow(at(values, column).real - sum / double(piece.size()), 2);
    moments.push_back(ofReal(store.getMoment() == 1 ? sum : squares));
  }
  return execute(store, step, moments, count);
}

LogicalResult BlockEvaluator::execute(StoreOp store, const Step &step, const Row &values,
                                      int64_t count) {
  Array &target = memory.results[store.getTensor()];
  if (memory.log)
    return forEachAccess(step, store.getAddress(), target, count, [&](int64_t i, int64_t offset) {
      memory.log->push_back({store.getTensor(), offset, at(values, i)});
      return success();
    });
  std::vector<bool> &stored = memory.stored[store.getTensor()];
  return forEachAccess(step, store.getAddress(), target, count,
                       [&](int64_t i, int64_t offset) -> LogicalResult {
                         if (stored[offset] && !isInPlace)
                           return store.emitOpError("stores element ") << offset << " again";
                         stored[offset] = true;
                         Scalar &held = target.elements[offset];
                         held = update(store.getCombine(), target.elementType, held, at(values, i));
                         return success();
                       });
}

LogicalResult BlockEvaluator::forEachAccess(const Step &step, const Address &address,
                                            const Array &tensor, int64_t count,
                                            function_ref<LogicalResult(int64_t, int64_t)> visit) {
  int64_t size = llvm::product_of(tensor.shape);
  for (int64_t i = 0; i < count; ++i) {
    auto holds = [&](const RowExpression &guard) { return guard.values[i] >= 0; };
    if (!llvm::all_of(llvm::drop_begin(step.expressions), holds) ||
        (address.mask && !at(rowOf(address.mask), i).integer))
      continue;
    int64_t offset = step.expressions[0].values[i];
    if (address.extra)
      offset += at(rowOf(address.extra), i).integer;
    if (offset < 0 || offset >= size)
      return step.op->emitOpError("reaches element ") << offset << " of " << size;
    if (failed(visit(i, offset)))
      return failure();
  }
  return success();
}

} // namespace warpsmith::graph
