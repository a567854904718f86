// Scalar regions and register renaming.

#include "passes/lower/KernelLowering.h"

#include <map>

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::lower {

//===----------------------------------------------------------------------===//
// Scalar regions
//===----------------------------------------------------------------------===//

SmallVector<Values, 0> KernelLowering::unroll(Block &body, ValueRange inputs, const Layout &layout,
                                              int vector) {
  SmallVector<Values, 2> elements;
  SmallVector<SmallVector<int>, 2> holders;
  for (Value input : inputs) {
    elements.push_back(getElements(input));
    holders.push_back(*layout.registersIn(cast<FragType>(input.getType()).getLayout()));
  }

  ThreadPoint mine = threadPoint(layout);
  DenseMap<std::pair<Axis, int>, Value> coordinates;
  auto coordinate = [&](Axis axis, Point point) {
    Value &known = coordinates[{axis, point[axis]}];
    return known ? known : known = mine[axis] + point[axis];
  };

  // Much of a region depends on the row alone, or on nothing; each distinct op is emitted once.
  std::map<SmallVector<const void *>, Values> emitted;
  // For each fault: whether any element so far has one, and the value of one that has.
  llvm::MapVector<FaultOp, std::pair<Value, Value>> faults;
  auto noteFault = [&](FaultOp fault) {
    Value condition = get(fault.getCondition()), value = get(fault.getValue());
    auto &[any, shown] = faults[fault];
    shown = any ? arith::SelectOp::create(builder, condition, value, shown) : value;
    any = any ? arith::OrIOp::create(builder, any, condition) : condition;
  };

  SmallVector<Values, 0> results;
  for (int index = 0; index < layout.registerCount(); index += vector) {
    Point point = layout.ofRegister(index);
    set(body.getArgument(0), coordinate(Axis::Row, point));
    set(body.getArgument(1), coordinate(Axis::Column, point));
    for (size_t input = 0; input < inputs.size(); ++input)
      set(body.getArgument(2 + input), elements[input][holders[input][index]]);

    for (Operation &op : body.without_terminator()) {
      Values operands = flatten(op.getOperands());
      SmallVector<const void *> key{&op};
      for (Value operand : operands)
        key.push_back(operand.getAsOpaquePointer());
      auto [copy, isNew] = emitted.try_emplace(key);
      if (isNew && isa<FaultOp>(op))
        noteFault(cast<FaultOp>(op));
      else if (isNew)
        copy->second = lowerScalar(op, operands);
      unflatten(op.getResults(), copy->second);
    }
    results.push_back(flatten(body.getTerminator()->getOperands()));
  }
  for (auto [fault, found] : faults) {
    set(fault.getCondition(), found.first);
    set(fault.getValue(), found.second);
    lower(fault);
  }
  return results;
}

void KernelLowering::lower(MapOp op) {
  Values elements;
  for (const Values &yielded : unroll(*op.getBody(), op.getInputs(), op.getType().getLayout(), 1))
    elements.push_back(yielded.front());
  setRegisters(op, elements);
}

//===----------------------------------------------------------------------===//
// Renaming
//===----------------------------------------------------------------------===//

void KernelLowering::lower(SliceOp op) {
  Values elements = getElements(op.getSource());
  SmallVector<int> holders = *op.getType().getLayout().registersIn(
      op.getSource().getType().getLayout(), {int(op.getRow()), int(op.getColumn())});
  setRegisters(op, llvm::map_to_vector(holders, [&](int index) { return elements[index]; }));
}

void KernelLowering::lower(JoinOp op) {
  Layout whole = op.getType().getLayout();
  Values elements(whole.registerCount());
  for (auto [index, piece] : llvm::enumerate(op.getPieces())) {
    SmallVector<int> holders =
        *cast<FragType>(piece.getType()).getLayout().registersIn(whole, op.getOrigin(index));
    for (auto [holder, element] : llvm::zip_equal(holders, getElements(piece)))
      elements[holder] = element;
  }
  setRegisters(op, elements);
}

void KernelLowering::lower(TransposeOp op) { unflatten(op.getResult(), flatten(op.getSource())); }

} // namespace warpsmith::lower
