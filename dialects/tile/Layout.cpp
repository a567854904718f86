#include "dialects/tile/Layout.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

using llvm::ArrayRef;

namespace warpsmith::tile {

static Digits canonical(ArrayRef<Digit> digits) {
  Digits merged;
  for (Digit digit : digits) {
    if (digit.size == 1)
      continue;
    if (!merged.empty() && merged.back().step * merged.back().size == digit.step)
      merged.back().size *= digit.size;
    else
      merged.push_back(digit);
  }
  return merged;
}

static int countOf(ArrayRef<Digit> digits) {
  int count = 1;
  for (Digit digit : digits)
    count *= digit.size;
  return count;
}

static Point pointOf(ArrayRef<Digit> digits, int index) {
  Point point;
  for (Digit digit : digits) {
    point = point + digit.step * (index % digit.size);
    index /= digit.size;
  }
  return point;
}

static Point lastPointOf(ArrayRef<Digit> digits) { return pointOf(digits, countOf(digits) - 1); }

template <typename Fn>
static Digits withSteps(ArrayRef<Digit> digits, Fn change) {
  return llvm::map_to_vector<4>(digits, [&](Digit d) { return Digit{d.size, change(d.step)}; });
}

Layout::Layout(ArrayRef<Digit> registers, ArrayRef<Digit> lanes, ArrayRef<Digit> warps)
    : registerDigits(canonical(registers)), laneDigits(canonical(lanes)),
      warpDigits(canonical(warps)) {}

int Layout::registerCount() const { return countOf(registerDigits); }
int Layout::laneCount() const { return countOf(laneDigits); }
int Layout::warpCount() const { return countOf(warpDigits); }

int Layout::warpsPerRow() const {
  return countOf(llvm::filter_to_vector(warpDigits, [](Digit digit) { return digit.step.column; }));
}

Point Layout::shape() const {
  return lastPointOf(registerDigits) + lastPointOf(laneDigits) + lastPointOf(warpDigits) +
         Point{1, 1};
}

Point Layout::threadSpan() const {
  Point span{1, 1};
  for (Digit digit : llvm::concat<const Digit>(laneDigits, warpDigits)) {
    span.row = std::max(span.row, digit.step.row * digit.size);
    span.column = std::max(span.column, digit.step.column * digit.size);
  }
  return span;
}

Point Layout::ofRegister(int index) const { return pointOf(registerDigits, index); }
Point Layout::ofLane(int index) const { return pointOf(laneDigits, index); }
Point Layout::ofWarp(int index) const { return pointOf(warpDigits, index); }

std::optional<int> Layout::findRegister(Point point) const {
  for (int index = 0, count = registerCount(); index < count; ++index)
    if (ofRegister(index) == point)
      return index;
  return std::nullopt;
}

int Layout::runLength(Axis axis) const {
  bool runs = !registerDigits.empty() && registerDigits.front().step == Point::along(axis, 1);
  return runs ? registerDigits.front().size : 1;
}

Layout Layout::transposed() const {
  auto flip = [](Point step) { return Point{step.column, step.row}; };
  return {withSteps(registerDigits, flip), withSteps(laneDigits, flip),
          withSteps(warpDigits, flip)};
}

Layout Layout::collapsed(Axis axis) const {
  auto flatten = [kept = otherAxis(axis)](Point step) { return Point::along(kept, step[kept]); };
  Digits registers = registerDigits;
  llvm::erase_if(registers, [&](Digit digit) { return digit.step[axis] != 0; });
  return {registers, withSteps(laneDigits, flatten), withSteps(warpDigits, flatten)};
}

Layout Layout::columnPerThread() const {
  Digits lanes = laneDigits, warps = warpDigits;
  int columns = 1;
  for (Digit &digit : llvm::concat<Digit>(lanes, warps))
    if (digit.step.column)
      digit.step.column = std::exchange(columns, columns * digit.size);
  return {collapsed(Axis::Column).registers(), lanes, warps};
}

Layout Layout::window(Point shape) const {
  Digits registers = registerDigits;
  for (Digit &digit : registers)
    for (Axis axis : {Axis::Row, Axis::Column})
      if (int step = digit.step[axis])
        digit.size = std::min(digit.size, (shape[axis] + step - 1) / step);
  return {registers, laneDigits, warpDigits};
}

bool Layout::keepsSegmentsInWarps(int length) const {
  auto isOutside = [&](Digit digit) { return digit.step.column % length == 0; };
  return length > 0 && llvm::isPowerOf2_32(length) && shape().column % length == 0 &&
         llvm::all_of(warpDigits, isOutside);
}

bool Layout::hasSameThreads(const Layout &other) const {
  return laneDigits == other.laneDigits && warpDigits == other.warpDigits;
}

std::optional<llvm::SmallVector<int>> Layout::registersIn(const Layout &source,
                                                          Point origin) const {
  Point extent = source.shape(), kept{extent.row > 1, extent.column > 1};
  Layout threads = *this;
  for (Axis axis : {Axis::Row, Axis::Column})
    if (!kept[axis])
      threads = threads.collapsed(axis);
  if (!threads.hasSameThreads(source))
    return std::nullopt;

  llvm::SmallDenseMap<std::pair<int, int>, int> holders;
  for (int index = 0, count = source.registerCount(); index < count; ++index) {
    Point point = source.ofRegister(index);
    holders.try_emplace({point.row, point.column}, index);
  }
  llvm::SmallVector<int> found;
  for (int index = 0, count = registerCount(); index < count; ++index) {
    Point point = ofRegister(index) + origin;
    auto holder = holders.find({point.row * kept.row, point.column * kept.column});
    if (holder == holders.end())
      return std::nullopt;
    found.push_back(holder->second);
  }
  return found;
}

llvm::hash_code hash_value(const Layout &layout) {
  llvm::hash_code hash = 0;
  for (ArrayRef<Digit> digits : {layout.registers(), layout.lanes(), layout.warps()})
    for (Digit digit : digits)
      hash = llvm::hash_combine(hash, digit.size, digit.step.row, digit.step.column);
  return hash;
}

Layout rowMajorLayout(Point shape, int vector, int threadsPerRow, int warps) {
  int lanesPerRow = std::min(threadsPerRow, warpSize), warpsPerRow = threadsPerRow / lanesPerRow;
  int rowsPerWarp = warpSize / lanesPerRow;
  Point pass{rowsPerWarp * (warps / warpsPerRow), threadsPerRow * vector};
  return {{{vector, {0, 1}},
           {shape.column / pass.column, {0, pass.column}},
           {shape.row / pass.row, {pass.row, 0}}},
          {{lanesPerRow, {0, vector}}, {rowsPerWarp, {1, 0}}},
          {{warpsPerRow, {0, lanesPerRow * vector}}, {warps / warpsPerRow, {rowsPerWarp, 0}}}};
}

/// Four lanes share a row of every MMA operand and accumulator.
static Digits quadLanes(int perLane) { return {{4, {0, perLane}}, {8, {1, 0}}}; }

Layout warpgroupAccumulatorLayout(Point shape) {
  return {{{2, {0, 1}}, {2, {8, 0}}, {shape.column / 8, {0, 8}}, {shape.row / 64, {64, 0}}},
          quadLanes(2),
          {{warpsPerWarpgroup, {16, 0}}}};
}

Layout tensorMemoryLayout(Point shape) {
  int quarter = shape.row / warpsPerWarpgroup;
  return {{{2, {0, 1}}, {2, {8, 0}}, {shape.column / 8, {0, 8}}, {quarter / 16, {16, 0}}},
          quadLanes(2),
          {{warpsPerWarpgroup, {quarter, 0}}}};
}

Layout warpAccumulatorLayout(Point shape, Point warps) {
  Point turn = warps * 16;
  return {{{2, {0, 1}},
           {2, {8, 0}},
           {2, {0, 8}},
           {shape.column / turn.column, {0, turn.column}},
           {shape.row / turn.row, {turn.row, 0}}},
          quadLanes(2),
          {{warps.column, {0, 16}}, {warps.row, {16, 0}}}};
}

/// The accumulator's register digits along `axis` that lie beyond one instruction's `atom`.
static Digits atomDigits(const Layout &accumulator, Axis axis, int atom) {
  Digits digits;
  for (Digit digit : accumulator.registers())
    if (digit.step[axis] >= atom)
      digits.push_back({digit.size, {digit.step[axis], 0}});
  return digits;
}

Layout leftOperandLayout(const Layout &accumulator, int depth, int perRegister) {
  int half = 4 * perRegister;
  Digits registers{{perRegister, {0, 1}}, {2, {8, 0}}, {depth / half, {0, half}}};
  registers.append(atomDigits(accumulator, Axis::Row, 16));
  return {registers, quadLanes(perRegister), accumulator.collapsed(Axis::Column).warps()};
}

Layout rightOperandLayout(const Layout &accumulator, int depth, int perRegister) {
  int half = 4 * perRegister;
  Digits registers{{perRegister, {0, 1}}, {depth / half, {0, half}}};
  registers.append(atomDigits(accumulator, Axis::Column, 8));
  return {registers, quadLanes(perRegister), accumulator.collapsed(Axis::Row).transposed().warps()};
}

Layout scalesLayout(const Layout &operand, int blocks, bool twoBlocks) {
  int sharers = twoBlocks ? 2 : 1;
  Digits registers{{blocks / sharers, {0, sharers}}};
  llvm::append_range(registers, Digits(operand.collapsed(Axis::Column).registers()));
  return {registers, {{4 / sharers, {0, 0}}, {sharers, {0, 1}}, {8, {1, 0}}}, operand.warps()};
}

Layout leftScalesLayout(const Layout &accumulator, int blocks) {
  Digits registers{{blocks, {0, 1}}};
  registers.append(atomDigits(accumulator, Axis::Row, 16));
  return {registers,
          {{2, {8, 0}}, {2, {0, 0}}, {8, {1, 0}}},
          accumulator.collapsed(Axis::Column).warps()};
}

} // namespace warpsmith::tile
