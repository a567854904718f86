// The wrapped form, for rows that are not whole vectors. Each thread takes one aligned vector of
// the result, which starts in one row and may wrap into the next. So coordinates are divided only
// for its first and last points, and each point between takes its row's values from one of those.

#include "dialects/graph/Caches.h"
#include "passes/schedules/FragmentEmitter.h"
#include "passes/schedules/rows/PatchPlan.h"

#include <deque>

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {
namespace {

constexpr int warps = 4, wordBytes = 4, vectorWords = vectorBytes / wordBytes;

struct Wrapping {
  /// How an access is made.
  enum class Way {
    /// It stays put along a row, so only the first and last points make it.
    PerRow,
    /// It walks through memory as the stores do, in aligned vectors.
    InStep,
    /// It has a fixed stride along a row, so its elements lie at constant distances.
    Strided,
    /// Its elements are neighbours, and are cut out of the two aligned vectors that hold them.
    Shifted,
    Singly,
  };

  const RowsWork &work;
  int width, repeats;
  bool shifts;

  const Dim &length() const { return work.domain.back(); }
  bool variesInRow(AxisSet axes) const { return axes >> work.last() & 1; }
  int vectorOf(const Access &access) const {
    return std::min<int>(width, vectorBytes / access.elementBytes);
  }
  Way wayOf(const Access &access) const;
  /// The columns at which an access's guards may hold.
  Interval columnsOf(const Access &access) const;
  /// Whether one thread may need elements of both its rows. The parts of a join seldom do.
  bool reachesBothRows(const Access &access) const;
  void count(Demand &demand) const;
};

using Way = Wrapping::Way;

class WrappedEmitter {
public:
  WrappedEmitter(KernelBuilder &kernel, const Wrapping &plan, const Span &vectors);
  void emit();

private:
  Layout layoutOf(int width) const {
    return rowMajorLayout({warps * warpSize * plan.repeats, width}, width, 1, warps);
  }
  Value map(ValueRange inputs, function_ref<Value(ValueRange)> body) {
    return kernel.map(layoutOf(1), inputs, body);
  }
  Value column(Value frag, int index) {
    return kernel.slice(frag, {0, index}, layoutOf(1).shape());
  }
  Value holds(const Dim &guard) { return kernel.indices.isNonNegative(guard); }
  Value ifInside(Value condition) {
    return kernel.both(condition, points.front().getPlacement().isInside(kernel, Axis::Row));
  }
  /// Not negative if the point lies in the second row.
  Dim wraps(int point) const { return start + point - plan.length(); }
  /// Of two fragments, the one for the row in which a point lies.
  Value ofRow(int point, Value first, Value second);
  Value allHold(ArrayRef<Dim> guards, int point);
  /// `value` in the type of `offset`.
  Value like(Value offset, const Dim &value) {
    return offset.getType().isInteger(32) ? kernel.indices.i32(value) : kernel.indices.i64(value);
  }

  void shareWithinRows(Value value);
  Value originOf(const Access &access, int point);
  Values readStrided(const Access &access, Value origin, function_ref<Value(int)> isInRow);
  Values readShifted(const Access &access, Value origin, const Dim &isNeeded);
  void loadAlongRows(const Access &access);
  Place locateInStep(const Access &access, int point);
  void loadInStep(const Access &access);
  void store(const Access &access);

  KernelBuilder &kernel;
  const Wrapping &plan;
  const RowsWork &work;
  /// Of the first point: its place among all points, and in its row.
  Dim position, start;
  std::deque<FragmentEmitter> points;
};

} // namespace

//===----------------------------------------------------------------------===//
// The plan
//===----------------------------------------------------------------------===//

/// The guards of a load, less those that fail only where a join selects another part.
static Dims visibleGuards(const Access &access) {
  Dims guards(addressOf(access.op).guards);
  for (Value value = access.op->getResult(0); value.hasOneUse();) {
    auto select = dyn_cast<arith::SelectOp>(*value.user_begin());
    if (!select || select.getCondition() == value)
      break;
    if (std::optional<Dim> sign = getSignTested(select.getCondition()))
      llvm::erase(guards, select.getTrueValue() == value ? *sign : -*sign - 1);
    value = select;
  }
  return guards;
}

Way Wrapping::wayOf(const Access &access) const {
  const graph::Address &address = access.address;
  if (!variesInRow(work.axesOf(access.op)) && !access.isStore())
    return Way::PerRow;
  std::optional<Dim> stride = address.offset.strideAlong(work.last());
  if (address.mask || variesInRow(work.axesOf(address.extra)) || !stride || !stride->isConstant() ||
      access.elementBytes < 1)
    return Way::Singly;
  auto coordinates = llvm::map_to_vector(llvm::seq(work.last() + 1), Dim::coordinate);
  Dim rest = address.offset - linearize(coordinates, work.domain);
  if (!address.extra && address.guards.empty() && !access.combines && !rest.hasCoordinates() &&
      rest.knownDivisor() % vectorOf(access) == 0)
    return Way::InStep;
  // An aligned vector that holds one element of a tensor lies inside it, if that is whole vectors.
  bool canShift = *stride == 1 && width * access.elementBytes == vectorBytes &&
                  work.assumed.refine(access.type.getNumElements()).knownDivisor() % width == 0;
  return shifts && canShift ? Way::Shifted : Way::Strided;
}

Interval Wrapping::columnsOf(const Access &access) const {
  Interval columns{0, work.problem.ranges.bounds(length()).hi - 1};
  Dim column = Dim::coordinate(work.last());
  for (const Dim &guard : access.address.guards) {
    if (std::optional<int64_t> first = (column - guard).getConstant())
      columns.lo = std::max(columns.lo, *first);
    if (std::optional<int64_t> last = (column + guard).getConstant())
      columns.hi = std::min(columns.hi, *last);
  }
  return columns;
}

bool Wrapping::reachesBothRows(const Access &access) const {
  Interval columns = columnsOf(access);
  return columns.hi - columns.lo > work.problem.ranges.bounds(length()).lo - width;
}

void Wrapping::count(Demand &demand) const {
  constexpr int shifting = 24;
  const Box &extents = demand.extents;
  auto axes = llvm::to_vector<6>(llvm::seq(work.last() + 1));
  Box single(extents.size(), 1), both = single;
  Box warp = spread(single, axes, extents, width * warpSize);
  Box tile = spread(single, axes, extents, width * warpSize * warps * repeats);
  demand.blocks = std::ceil(volumeOf(extents) / (width * warpSize * warps * repeats));
  // What a row shares is done twice, and the rest once for each point.
  both.back() = width / 2.0;
  demand.instructions += repeats * (2 * work.instructionsFor(both) + width +
                                    (2 * work.last() - 1) * demand.division());
  for (const Access &access : work.accesses) {
    Way way = wayOf(access);
    int rows = 1 + reachesBothRows(access), vector = way == Way::InStep ? vectorOf(access) : 1;
    double made = way == Way::PerRow || way == Way::Shifted ? 2 : width / vector;
    demand.addInstructions(access, repeats * made, vector, warp);
    demand.addTiles(access, tile);
    // An offset that divides the column, as a reflection does, does so for each point.
    access.address.offset.walk([&](const Atom &atom) {
      if (atom.kind == Atom::Kind::FloorDiv && !atom.rhs.isConstant() &&
          atom.lhs.dependsOn(work.last()))
        demand.instructions += repeats * width * demand.division();
    });
    size_t guards =
        way == Way::Shifted ? visibleGuards(access).size() : access.address.guards.size();
    double further = width * (guards + (way != Way::InStep));
    demand.instructions += repeats * (way == Way::Shifted ? further + rows * shifting : further);
    demand.rounds = std::max(demand.rounds, access.address.extra ? 2.0 : 1.0);
  }
}

//===----------------------------------------------------------------------===//
// The kernel
//===----------------------------------------------------------------------===//

WrappedEmitter::WrappedEmitter(KernelBuilder &kernel, const Wrapping &plan, const Span &vectors)
    : kernel(kernel), plan(plan), work(plan.work) {
  auto name = [&](const Dim &value, const Dim &limit) {
    return kernel.indices.name(value, work.problem.ranges.simplify(min(limit, mostNarrowPoints)));
  };
  Dims outer(ArrayRef(work.domain).drop_back());
  position = name(vectors.first + Indices::row(), mostNarrowPoints / plan.width) * plan.width;
  Dim row = name(floorDiv(position, plan.length()), product(outer));
  start = name(position - row * plan.length(), plan.length());
  auto rowsPast = [&](int point) { return point ? name(min(max(wraps(point) + 1, 0), 1), 2) : 0; };
  Dims first = Indices::delinearize(row, outer);
  Dims last = Indices::delinearize(name(row + rowsPast(plan.width - 1), product(outer)), outer);

  for (int point = 0; point < plan.width; ++point) {
    Dim past = rowsPast(point);
    Dims coordinates;
    for (auto [from, to, extent] : llvm::zip_equal(first, last, outer))
      coordinates.push_back(name(point + 1 < plan.width ? from + past * (to - from) : to, extent));
    coordinates.push_back(name(start + point - past * plan.length(), plan.length()));
    points.emplace_back(
        kernel, work.body,
        Placement{layoutOf(1), coordinates, vectors, {0, 1, /*mayOverhang=*/false}});
  }
}

Value WrappedEmitter::ofRow(int point, Value first, Value second) {
  if (point == 0 || first == second)
    return first;
  return map({first, second}, [&](ValueRange x) {
    return arith::SelectOp::create(kernel, holds(wraps(point)), x[1], x[0]);
  });
}

/// Null if there are none.
Value WrappedEmitter::allHold(ArrayRef<Dim> guards, int point) {
  Value all;
  for (const Dim &guard : guards)
    all = kernel.both(all, holds(points[point].place(guard)));
  return all;
}

void WrappedEmitter::shareWithinRows(Value value) {
  Value first = points.front().evaluate(value, value.getType());
  Value second = work.axesOf(value) ? points.back().evaluate(value, value.getType()) : first;
  for (int point = 0; point < plan.width; ++point)
    points[point].bind(value, point + 1 < plan.width ? ofRow(point, first, second) : second);
}

/// The offset that the first point would have, if it lay in the row of `point`.
Value WrappedEmitter::originOf(const Access &access, int point) {
  Dim offset = points[point].place(addressOf(access.op).offset) -
               *access.address.offset.strideAlong(work.last()) * point;
  Value extra = access.address.extra;
  if (!extra)
    return map({}, [&](ValueRange) {
      bool isSmall = work.problem.ranges.bounds(access.type.getNumElements()).hi < 1 << 30;
      return isSmall && work.isFixed ? kernel.indices.i32(offset) : kernel.indices.i64(offset);
    });
  return map(points[point].evaluate(extra, extra.getType()), [&](ValueRange x) {
    return arith::AddIOp::create(kernel, x[0], kernel.indices.i64(offset));
  });
}

/// `isInRow` gives null for a point that always is.
Values WrappedEmitter::readStrided(const Access &access, Value origin,
                                   function_ref<Value(int)> isInRow) {
  Memory memory = Memory::operand(work.problem.op, access.address.tensor);
  Dim stride = *access.address.offset.strideAlong(work.last());
  return llvm::map_to_vector<4>(llvm::seq(plan.width), [&](int point) {
    return kernel.gather(memory, layoutOf(1), 1, origin, [&](ValueRange x) {
      return Place{arith::AddIOp::create(kernel, x[0], like(x[0], stride * point)),
                   ifInside(kernel.both(isInRow(point), allHold(access.address.guards, point)))};
    });
  });
}

Values WrappedEmitter::readShifted(const Access &access, Value origin, const Dim &isNeeded) {
  Indices &indices = kernel.indices;
  Memory memory = Memory::operand(work.problem.op, access.address.tensor);
  Type element = memory.elementType;
  int bits = memory.elementBits(), perWord = plan.width / vectorWords;
  Dim count = floorDiv(memory.elementCount, plan.width);
  memory.elementType = kernel.getI32Type();
  memory.elementCount = count * vectorWords;

  Values words;
  for (int next : {0, 1}) {
    Value vector =
        kernel.gather(memory, layoutOf(vectorWords), vectorWords, origin, [&](ValueRange x) {
          Value index = arith::ShRSIOp::create(kernel, x[0], like(x[0], llvm::Log2_32(plan.width)));
          index = arith::AddIOp::create(kernel, index, like(index, next));
          Value exists =
              arith::CmpIOp::create(kernel, arith::CmpIPredicate::ult, index, like(index, count));
          return Place{arith::MulIOp::create(kernel, index, like(index, vectorWords)),
                       ifInside(kernel.both(exists, holds(isNeeded)))};
        });
    for (int index = 0; index < vectorWords; ++index)
      words.push_back(column(vector, index));
  }

  // Whole words move first, by one bit of the distance at a time, and then the bits within them.
  auto distance = [&](Value offset, int mask) -> Value {
    return arith::AndIOp::create(kernel, narrow(kernel, offset, kernel.getI32Type()),
                                 indices.i32(mask));
  };
  for (int step = vectorWords / 2; step > 0; step /= 2) {
    for (size_t index = 0; index + step < words.size(); ++index)
      words[index] = map({origin, words[index], words[index + step]}, [&](ValueRange x) {
        Value stays = arith::CmpIOp::create(kernel, arith::CmpIPredicate::eq,
                                            distance(x[0], step * perWord), indices.i32(0));
        return arith::SelectOp::create(kernel, stays, x[1], x[2]);
      });
    words.pop_back_n(step);
  }
  for (int index = 0; index < vectorWords; ++index)
    words[index] = map({origin, words[index], words[index + 1]}, [&](ValueRange x) {
      Value by = arith::MulIOp::create(kernel, distance(x[0], perWord - 1), indices.i32(bits));
      Value rest = arith::SubIOp::create(kernel, indices.i32(32), by);
      Value both = arith::OrIOp::create(kernel, arith::ShRUIOp::create(kernel, x[1], by),
                                        arith::ShLIOp::create(kernel, x[2], rest));
      Value stays = arith::CmpIOp::create(kernel, arith::CmpIPredicate::eq, by, indices.i32(0));
      return arith::SelectOp::create(kernel, stays, x[1], both);
    });

  Dims guards = visibleGuards(access);
  return llvm::map_to_vector<4>(llvm::seq(plan.width), [&](int point) {
    return map(words[point / perWord], [&](ValueRange x) {
      Value own = arith::ShRUIOp::create(kernel, x[0], indices.i32(point % perWord * bits));
      own = narrow(kernel, own, kernel.getIntegerType(bits));
      if (Value happens = allHold(guards, point))
        own = arith::SelectOp::create(kernel, happens, own,
                                      arith::ConstantIntOp::create(kernel, 0, bits));
      return kernel.createOrFold<arith::BitcastOp>(element, own);
    });
  });
}

void WrappedEmitter::loadAlongRows(const Access &access) {
  int last = plan.width - 1;
  Interval columns = plan.columnsOf(access);
  Dim needsFirst = min(columns.hi - start, start + last - columns.lo);
  Dim needsSecond = wraps(last) - columns.lo;
  auto read = [&](Value origin, const Dim &isNeeded, function_ref<Value(int)> isInRow) {
    return plan.wayOf(access) == Way::Shifted ? readShifted(access, origin, isNeeded)
                                              : readStrided(access, origin, isInRow);
  };
  Value early = originOf(access, 0), late = originOf(access, last);
  Values first, second;
  if (plan.reachesBothRows(access)) {
    first = read(early, needsFirst, [&](int point) { return holds(-wraps(point) - 1); });
    second = read(late, needsSecond, [&](int point) { return holds(wraps(point)); });
  } else {
    Value origin = map({early, late}, [&](ValueRange x) {
      return arith::SelectOp::create(kernel, holds(needsSecond), x[1], x[0]);
    });
    first = second = read(origin, max(needsFirst, needsSecond), [](int) { return Value(); });
  }
  for (int point = 0; point < plan.width; ++point)
    points[point].bind(access.op->getResult(0), ofRow(point, first[point], second[point]));
}

Place WrappedEmitter::locateInStep(const Access &access, int point) {
  Dim first = access.address.offset.substituteCoordinates(Dims(work.domain.size()));
  return {kernel.indices.narrowest(first + position + point), ifInside({})};
}

void WrappedEmitter::loadInStep(const Access &access) {
  Memory memory = Memory::operand(work.problem.op, access.address.tensor);
  for (int first = 0, vector = plan.vectorOf(access); first < plan.width; first += vector) {
    Value whole = kernel.gather(memory, layoutOf(vector), vector, {},
                                [&](ValueRange) { return locateInStep(access, first); });
    for (int lane = 0; lane < vector; ++lane)
      points[first + lane].bind(access.op->getResult(0), column(whole, lane));
  }
}

void WrappedEmitter::store(const Access &access) {
  Memory memory = Memory::result(work.problem.op, access.address.tensor);
  Value value = cast<graph::StoreOp>(access.op).getValue();
  for (int first = 0, vector = plan.vectorOf(access); first < plan.width; first += vector) {
    auto elements = llvm::map_to_vector(llvm::seq(first, first + vector), [&](int point) {
      return points[point].evaluate(value, memory.elementType);
    });
    Type type = FragType::get(memory.elementType, layoutOf(vector));
    kernel.scatter(JoinOp::create(kernel, type, elements), memory, vector, {},
                   [&](ValueRange) { return locateInStep(access, first); });
  }
}

void WrappedEmitter::emit() {
  auto varies = [&](Operation *op) { return plan.variesInRow(work.axesOf(op)); };
  const Access *next = work.accesses.data();
  for (Operation &op : work.body) {
    const Access *access = isa<graph::LoadOp, graph::StoreOp>(op) ? next++ : nullptr;
    if (!varies(&op)) {
      if (!isa<arith::ConstantOp>(op) && llvm::any_of(op.getUsers(), varies))
        shareWithinRows(op.getResult(0));
    } else if (access && !access->isStore()) {
      if (Way way = plan.wayOf(*access); way == Way::InStep)
        loadInStep(*access);
      else if (way != Way::Singly)
        loadAlongRows(*access);
    }
  }
  for (const Access &access : work.accesses)
    if (access.isStore())
      store(access);
}

static void build(KernelBuilder &kernel, const Wrapping &plan) {
  const RowsWork &work = plan.work;
  Dim total = work.problem.ranges.simplify(min(product(work.domain), mostNarrowPoints));
  Dim vectors = floorDiv(total, plan.width);
  launchPatches(kernel, work, llvm::to_vector<6>(llvm::seq(work.last() + 1)), warps,
                warps * warpSize * plan.repeats, vectors, vectors * plan.width,
                [&](const Span &own) { WrappedEmitter(kernel, plan, own).emit(); });
}

void proposeWrapped(const RowsWork &work, Proposals &proposals) {
  constexpr int bookkeeping = 24, mostRegisters = 128, mostInstructions = 4096;
  if (work.needsRow() || work.last() == 0 || llvm::any_of(work.domain, graph::usesDeviceLength))
    return;
  double perPoint = work.instructionsFor(Box(work.domain.size(), 1)) + work.accesses.size();
  for (int width = 4; width <= work.widestVector; width *= 2)
    for (bool shifts : {false, true})
      for (int repeats : {1, 2, 4}) {
        Wrapping plan{work, width, repeats, shifts};
        bool isApt = plan.length().knownDivisor() % width && !shifts, storesVectors = true;
        int registers = bookkeeping;
        for (const Access &access : work.accesses) {
          Way way = plan.wayOf(access);
          isApt |= way == Way::Shifted && (plan.length().knownDivisor() % width ||
                                           access.vectorAlong(work.last(), width) < width);
          storesVectors &= !access.isStore() || way == Way::InStep;
          double words = std::ceil(access.elementBytes / wordBytes);
          registers += repeats * (way == Way::InStep ? width * access.elementBytes / wordBytes
                                  : way == Way::PerRow
                                      ? 2 * words
                                      : (way == Way::Shifted ? 2 * vectorWords : width * words) *
                                            (1 + plan.reachesBothRows(access)));
        }
        if (!isApt || !storesVectors || work.problem.ranges.bounds(plan.length()).hi < width ||
            registers > mostRegisters || width * repeats * perPoint > mostInstructions)
          continue;
        proposals.push_back({.name = fmt::format("wrapped-{}wide{}-{}each", width,
                                                 shifts ? "-shifted" : "", repeats),
                             .warps = warps,
                             .registers = registers,
                             .vector = width,
                             .count = [=](Demand &demand) { plan.count(demand); },
                             .build = [=](KernelBuilder &kernel) { build(kernel, plan); },
                             .shortestRow = width});
      }
}

} // namespace warpsmith::schedules
