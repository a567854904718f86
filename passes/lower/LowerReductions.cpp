// Reductions and scans along rows: within a thread, then across lanes, warps and blocks.

#include "passes/lower/KernelLowering.h"

#include <map>

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::lower {

Value KernelLowering::shuffle(NVVM::ShflKind kind, Value value, Int lanes) {
  Type type = value.getType(), i32 = builder.getI32Type();
  bool isNarrow = type.getIntOrFloatBitWidth() < 32;
  Type bits = builder.getIntegerType(type.getIntOrFloatBitWidth());
  Values words =
      isNarrow
          ? Values{arith::ExtUIOp::create(builder, i32, reinterpret(builder, value, bits).front())}
          : reinterpret(builder, value, i32);
  int lastLane = kind == NVVM::ShflKind::up ? 0 : warpSize - 1;
  for (Value &word : words)
    word = NVVM::ShflOp::create(builder, i32, constant(-1), word, lanes, constant(lastLane), kind,
                                UnitAttr());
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

/// For a few terms. One that is a product, and may contract, then takes a single instruction.
static Value addInTurn(Builder &builder, ArrayRef<Value> terms) {
  Value total = terms.front();
  for (Value term : terms.drop_front())
    total = arith::AddFOp::create(builder, term, total, arith::FastMathFlags::contract);
  return total;
}

/// The totals of the rows that each warp holds, with a column for each warp that shares a row.
static Layout columnPerWarp(const Layout &input) {
  Layout totals = input.collapsed(Axis::Column);
  Digits warps(input.warps());
  int nextPart = 1;
  for (Digit &digit : warps)
    if (digit.step.column)
      digit.step.column = std::exchange(nextPart, nextPart * digit.size);
  return {totals.registers(), totals.lanes(), warps};
}

void KernelLowering::syncIfRepeated(Operation *op) {
  if (op->getParentOfType<scf::ForOp>() || op->getParentOfType<WorkOp>())
    sync(SyncScope::Group);
}

/// Each warp publishes its part of each row in shared memory, where the parts are combined.
void KernelLowering::reduceAcrossWarps(ReduceOp op, Values &rows) {
  Layout published = columnPerWarp(op.getInput().getType().getLayout());
  Type element = op.getType().getElementType();
  auto [height, parts] = published.shape();
  ThreadPoint mine = threadPoint(published);
  auto ownRow = [&](int index) { return mine.row + published.ofRegister(index).row; };

  // What neighbouring lanes read lies side by side.
  Value scratch = sharedAt(*op.getOffset(), op.getSharedBytes());
  auto slot = [&](Int row, Int part) {
    return elementAt(builder, scratch, element,
                     op.sharesTotals() ? part * height + row : row * parts + part);
  };
  auto totalOf = [&](int count, function_ref<Value(int)> addressOf) {
    Values values;
    for (int index = 0; index < count; ++index)
      values.push_back(LLVM::LoadOp::create(builder, element, addressOf(index)));
    return combine(builder, op.getKind(), values);
  };
  auto totalOfParts = [&](Int row) {
    return totalOf(parts, [&](int part) { return slot(row, constant(part)); });
  };
  auto shareTotals = [&](int column, function_ref<Value(Int)> total) {
    for (int first = 0; first < height; first += group.threads()) {
      Int row = thread() + first;
      emitIf(builder, row.isBelow(height),
             [&] { LLVM::StoreOp::create(builder, total(row), slot(row, constant(column))); });
    }
  };

  Value isFirst = isFirstHolder(published);
  emitIf(builder, isFirst, [&] {
    for (auto [index, row] : llvm::enumerate(rows))
      LLVM::StoreOp::create(builder, row, slot(ownRow(index), mine.column));
  });
  sync(SyncScope::Group);
  int ofBlock = parts, ofAll = op.getCluster() ? parts + 1 : parts;
  if (op.sharesTotals())
    shareTotals(ofBlock, totalOfParts);
  if (op.getCluster()) {
    NVVM::FenceSyncRestrictOp::create(builder, NVVM::MemOrderKind::RELEASE);
    meetCluster(builder);
    shareTotals(ofAll, [&](Int row) {
      return totalOf(kernel.getCluster(), [&](int rank) {
        return inPeer(builder, slot(row, constant(ofBlock)), constant(rank));
      });
    });
  }
  if (op.sharesTotals())
    sync(SyncScope::Group);
  for (auto [index, row] : llvm::enumerate(rows))
    row = op.sharesTotals()
              ? LLVM::LoadOp::create(builder, element, slot(ownRow(index), constant(ofAll)))
              : totalOfParts(ownRow(index));
  syncIfRepeated(op);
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
        row = combine(builder, op.getKind(),
                      {row, shuffle(NVVM::ShflKind::bfly, row, constant(bit))});
  if (op.getSharedBytes())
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
    Value total = op.getKind() == arith::AtomicRMWKind::addf
                      ? addInTurn(builder, segment)
                      : combine(builder, op.getKind(), segment);
    for (int bit = 1; bit < warpSize; bit *= 2)
      if (layout.ofLane(bit).column % length)
        total = combine(builder, op.getKind(),
                        {total, shuffle(NVVM::ShflKind::bfly, total, constant(bit))});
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

namespace {
/// The neighbouring elements that a thread holds of one row, in one pass of the threads along it.
struct Run {
  SmallVector<int> registers;
  /// The sum of the elements in front of the run, and that of the whole pass.
  Value before, total;
};
} // namespace

/// Each level scans the totals of the level below: runs, lanes, warps, and passes.
void KernelLowering::lower(ScanOp op) {
  Layout layout = op.getType().getLayout();
  Type element = op.getType().getElementType();
  auto kind = isa<FloatType>(element) ? arith::AtomicRMWKind::addf : arith::AtomicRMWKind::addi;
  auto add = [&](Value a, Value b) { return combine(builder, kind, {a, b}); };
  // Adding -0.0 changes no float, not even a zero's sign.
  Value nothing = arith::ConstantOp::create(builder, isa<FloatType>(element)
                                                         ? builder.getFloatAttr(element, -0.0)
                                                         : builder.getZeroAttr(element));
  auto addUnless = [&](Int skips, Value term, Value sum) -> Value {
    return arith::SelectOp::create(builder, skips, sum, add(term, sum));
  };

  // By row, and then by pass.
  std::map<std::pair<int, int>, Run> runs;
  int span = layout.threadSpan().column;
  auto order = llvm::to_vector(llvm::seq(layout.registerCount()));
  llvm::sort(order, [&](int a, int b) {
    return layout.ofRegister(a).column < layout.ofRegister(b).column;
  });
  for (int index : order) {
    Point point = layout.ofRegister(index);
    runs[{point.row, point.column / span}].registers.push_back(index);
  }

  // The lanes along a row are `apart` from each other.
  int apart = 1, lanes = 1;
  for (int bit = warpSize / 2; bit > 0; bit /= 2)
    if (layout.ofLane(bit).column)
      apart = bit, lanes *= 2;
  Int lane = thread() % warpSize, place = lane / apart % lanes;
  Values sums = getElements(op.getInput());
  for (Run &run : llvm::make_second_range(runs)) {
    for (auto [earlier, later] : llvm::zip(run.registers, llvm::drop_begin(run.registers)))
      sums[later] = add(sums[earlier], sums[later]);
    run.total = sums[run.registers.back()];
    run.before = nothing;
    if (lanes == 1)
      continue;
    auto ofEarlierLane = [&](int distance) {
      return shuffle(NVVM::ShflKind::up, run.total, constant(distance * apart));
    };
    for (int distance = 1; distance < lanes; distance *= 2)
      run.total = addUnless(place.isBelow(distance), ofEarlierLane(distance), run.total);
    run.before = arith::SelectOp::create(builder, place.equals(0), nothing, ofEarlierLane(1));
    run.total =
        shuffle(NVVM::ShflKind::idx, run.total, lane + (constant(lanes - 1) - place) * apart);
  }

  if (op.getSharedBytes()) {
    Layout published = columnPerWarp(layout);
    auto [height, parts] = published.shape();
    ThreadPoint mine = threadPoint(published);
    Value scratch = sharedAt(*op.getOffset(), op.getSharedBytes());
    auto slot = [&](std::pair<int, int> key, Int part) {
      auto [row, pass] = key;
      return elementAt(builder, scratch, element, (part + pass * parts) * height + mine.row + row);
    };
    Value isFirst = isFirstHolder(published);
    emitIf(builder, isFirst, [&] {
      for (auto &[key, run] : runs)
        LLVM::StoreOp::create(builder, run.total, slot(key, mine.column));
    });
    sync(SyncScope::Group);
    for (auto &[key, run] : runs) {
      Value ofEarlierWarps = run.total = nothing;
      for (int part = 0; part < parts; ++part) {
        ofEarlierWarps =
            arith::SelectOp::create(builder, mine.column.equals(part), run.total, ofEarlierWarps);
        run.total =
            add(run.total, LLVM::LoadOp::create(builder, element, slot(key, constant(part))));
      }
      run.before = add(ofEarlierWarps, run.before);
    }
    syncIfRepeated(op);
  }

  Value ofEarlierPasses;
  for (auto &[key, run] : runs) {
    if (key.second == 0)
      ofEarlierPasses = nothing;
    Value before = add(ofEarlierPasses, run.before);
    for (int index : run.registers)
      sums[index] = add(before, sums[index]);
    ofEarlierPasses = add(ofEarlierPasses, run.total);
  }
  setRegisters(op, sums);
}

} // namespace warpsmith::lower
