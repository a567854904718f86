#include "dialects/graph/evaluate/Recurrence.h"

#include <set>

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// Takes one row of the states through the steps.
class Stepper {
public:
  Stepper(RecurrenceOp op, BlockMemory &memory, const SymbolValues &symbols)
      : op(op), memory(memory), operands(memory.operands),
        extents(evaluateShape(op.getDomain(), symbols)), own{.log = std::vector<Store>()},
        body(op, *op.getBody(), own, symbols) {
    for (const Array *first : memory.operands.take_front(op.getCarried()))
      states.push_back(*first);
    llvm::copy(llvm::make_pointer_range(states), operands.begin());
    own.operands = operands;
    for (const Array &result : memory.results)
      own.results.push_back({result.elementType, result.shape});
  }

  int64_t steps() const { return extents.front(); }
  int64_t width() const { return extents.back(); }
  int64_t rows() const { return llvm::product_of(ArrayRef(extents).drop_front().drop_back()); }

  /// Runs the steps before `end`, and passes on the stores of those that are `wanted`.
  LogicalResult run(int64_t row, int64_t end, function_ref<bool(int64_t)> wanted) {
    Extents point(extents.size());
    for (int64_t axis = std::ssize(point) - 2, rest = row; axis > 0; rest /= extents[axis--])
      point[axis] = rest % extents[axis];
    for (int64_t step = 0; step < end; point.front() = ++step) {
      multiply(row);
      if (failed(body.run(point, width())))
        return failure();
      for (const Store &store : std::exchange(*own.log, {})) {
        if (store.result < states.size())
          set(states[store.result], store);
        else if (wanted(step) && failed(passOn(store)))
          return failure();
      }
    }
    for (unsigned state = 0; end == steps() && state < states.size(); ++state)
      for (int64_t offset = row * width(); offset < (row + 1) * width(); ++offset)
        if (failed(passOn({state, offset, states[state].elements[offset]})))
          return failure();
    return success();
  }

private:
  void multiply(int64_t row) {
    for (BlockArgument gate : op.getBody()->getArguments()) {
      int64_t matrix = row / extents.end()[-2] * op.getGates() + gate.getArgNumber();
      const Scalar *weight = &operands.back()->elements[matrix * width() * width()];
      Row &sums = body.rowOf(gate);
      sums.assign(width(), ofReal(0));
      for (Scalar &sum : sums)
        for (Scalar element : ArrayRef(states.front().elements).slice(row * width(), width()))
          sum.real += element.real * weight++->real;
    }
  }

  static void set(Array &tensor, const Store &store) {
    Scalar &held = tensor.elements[store.offset];
    held = update(std::nullopt, tensor.elementType, held, store.value);
  }

  LogicalResult passOn(const Store &store) {
    if (memory.log) {
      memory.log->push_back(store);
      return success();
    }
    if (memory.stored[store.result][store.offset])
      return op.emitOpError("stores element ") << store.offset << " again";
    memory.stored[store.result][store.offset] = true;
    set(memory.results[store.result], store);
    return success();
  }

  RecurrenceOp op;
  BlockMemory &memory;
  std::vector<Array> states;
  /// With the current states in place of the first ones.
  SmallVector<const Array *> operands;
  Extents extents;
  BlockMemory own;
  BlockEvaluator body;
};

} // namespace

LogicalResult runRecurrence(RecurrenceOp op, BlockMemory &memory, const SymbolValues &symbols,
                            std::optional<ArrayRef<int64_t>> only) {
  Stepper stepper(op, memory, symbols);
  if (stepper.width() == 0)
    return success();
  if (!only)
    return success(llvm::all_of(llvm::seq(stepper.rows()), [&](int64_t row) {
      return succeeded(stepper.run(row, stepper.steps(), [](int64_t) { return true; }));
    }));
  std::map<int64_t, std::set<int64_t>> stepsOfRows;
  for (int64_t number : *only)
    stepsOfRows[number % stepper.rows()].insert(number / stepper.rows());
  for (const auto &[row, steps] : stepsOfRows)
    if (failed(stepper.run(row, *steps.rbegin() + 1,
                           [&](int64_t step) { return steps.contains(step); })))
      return failure();
  return success();
}

} // namespace warpsmith::graph
