// Scalar regions, reductions and register renaming.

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
// Along rows
//===----------------------------------------------------------------------===//

Value KernelLowering::shuffle(NVVM::ShflKind kind, Value value, int lanes) {
  Type type = value.getType(), i32 = builder.getI32Type();
  bool isNarrow = type.getIntOrFloatBitWidth() < 32;
  Type bits = builder.getIntegerType(type.getIntOrFloatBitWidth());
  Values words =
      isNarrow
          ? Values{arith::ExtUIOp::create(builder, i32, reinterpret(builder, value, bits).front())}
          : reinterpret(builder, value, i32);
  int lastLane = kind == NVVM::ShflKind::up ? 0 : warpSize - 1;
  for (Value &word : words)
    word = NVVM::ShflOp::create(builder, i32, constant(-1), word, constant(lanes),
                                constant(lastLane), kind, UnitAttr());
  if (isNarrow)
    words.front() = arith::TruncIOp::create(builder, bits, words.front());
  return reinterpret(builder, words, type).front();
}

/// Pairwise, for short dependency chains and small rounding errors.
static Value combine(Builder &builder, arith::AtomicRMWKind kind, ArrayRef<Value> values) {
  if (values.size() == 1)
    return values.front();
  Value left = combine(builder, kind, values.take_front(values.size() / 2));
  Value right = combine(builder, kind, values.drop_front(values.size() / 2));
  return arith::getReductionOp(kind, builder, builder.getLoc(), left, right);
}

/// Each warp publishes its part of each row, and every thread then combines all parts itself.
void KernelLowering::reduceAcrossWarps(ReduceOp op, Values &rows) {
  Layout input = op.getInput().getType().getLayout(), output = op.getType().getLayout();
  Type element = op.getType().getElementType();
  int parts = op.getWarpsPerRow();

  // The scratch space is a matrix with a column for each warp that shares a row.
  Digits warps(input.warps());
  int nextPart = 1;
  for (Digit &digit : warps)
    if (digit.step.column)
      digit.step.column = std::exchange(nextPart, nextPart * digit.size);
  Layout published(output.registers(), output.lanes(), warps);
  ThreadPoint mine = threadPoint(published);
  Value scratch = sharedAt(*op.getOffset(), output.shape().row * parts * sizeof(int64_t));
  auto slot = [&](int index, Int part) {
    return elementAt(builder, scratch, element,
                     (mine.row + output.ofRegister(index).row) * parts + part);
  };

  Value isFirst = isFirstHolder(published);
  emitIf(builder, isFirst ? isFirst : Int(builder, 1, 1), [&] {
    for (auto [index, row] : llvm::enumerate(rows))
      LLVM::StoreOp::create(builder, row, slot(index, mine.column));
  });
  sync(SyncScope::Group);
  for (auto [index, row] : llvm::enumerate(rows)) {
    Values values;
    for (int part = 0; part < parts; ++part)
      values.push_back(LLVM::LoadOp::create(builder, element, slot(index, constant(part))));
    row = combine(builder, op.getKind(), values);
  }
  if (op->getParentOfType<scf::ForOp>() || op->getParentOfType<WorkOp>())
    sync(SyncScope::Group);
}

Values KernelLowering::reduceInThread(arith::AtomicRMWKind kind, Value frag) {
  Layout input = cast<FragType>(frag.getType()).getLayout(), output = input.collapsed(Axis::Column);
  SmallVector<Values, 2> held(output.registerCount());
  for (auto [index, element] : llvm::enumerate(getElements(frag)))
    held[*output.findRegister({input.ofRegister(index).row, 0})].push_back(element);
  return llvm::map_to_vector(held, [&](const Values &row) { return combine(builder, kind, row); });
}

void KernelLowering::lower(ReduceOwnOp op) {
  setRegisters(op, reduceInThread(op.getKind(), op.getInput()));
}

void KernelLowering::lower(ReduceOp op) {
  Layout input = op.getInput().getType().getLayout();
  Values rows = reduceInThread(op.getKind(), op.getInput());
  for (Value &row : rows)
    for (int bit = 1; bit < warpSize; bit *= 2)
      if (input.ofLane(bit).column)
        row = combine(builder, op.getKind(), {row, shuffle(NVVM::ShflKind::bfly, row, bit)});
  if (op.getWarpsPerRow() > 1)
    reduceAcrossWarps(op, rows);
  setRegisters(op, rows);
}

void KernelLowering::lower(ReduceSegmentsOp op) {
  Layout layout = op.getType().getLayout();
  int length = op.getLength();
  auto segmentOf = [&](int index) {
    Point point = layout.ofRegister(index);
    return std::pair(point.row, point.column / length);
  };
  Values elements = getElements(op.getInput());
  std::map<std::pair<int, int>, Values> held;
  for (auto [index, element] : llvm::enumerate(elements))
    held[segmentOf(index)].push_back(element);

  for (Values &segment : llvm::make_second_range(held)) {
    Value total = combine(builder, op.getKind(), segment);
    for (int bit = 1; bit < warpSize; bit *= 2)
      if (layout.ofLane(bit).column % length)
        total = combine(builder, op.getKind(), {total, shuffle(NVVM::ShflKind::bfly, total, bit)});
    segment = {total};
  }
  for (auto [index, element] : llvm::enumerate(elements))
    element = held[segmentOf(index)].front();
  setRegisters(op, elements);
}

void KernelLowering::lower(AnyOp op) {
  Value own = combine(builder, arith::AtomicRMWKind::ori, getElements(op.getInput()));
  Value any =
      NVVM::VoteSyncOp::create(builder, op.getType(), constant(-1), own, NVVM::VoteSyncKind::any);
  set(op, LLVM::ExpectOp::create(builder, any, Int(builder, 0, 1)));
}

void KernelLowering::lower(ScanOp op) {
  auto add = isa<FloatType>(op.getType().getElementType()) ? arith::AtomicRMWKind::addf
                                                           : arith::AtomicRMWKind::addi;
  Int lane = thread() % warpSize;
  Values sums = getElements(op.getInput());
  for (Value &sum : sums) {
    for (int distance = 1; distance < warpSize; distance *= 2) {
      Value longer = combine(builder, add, {shuffle(NVVM::ShflKind::up, sum, distance), sum});
      sum = arith::SelectOp::create(builder, lane.isBelow(distance), sum, longer);
    }
  }
  setRegisters(op, sums);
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
