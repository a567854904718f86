// TopK, as a merge sort that keeps only the first k of each run. Of a long row, it sorts only the
// k groups of neighbours whose maxima are greatest.
//
// Each element becomes an i64 with its value in the high half and its position in the low one, so
// that no two are equal. An element's place in a merged run is then the number of greater ones,
// which a binary search of each run gives.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

constexpr double half = 0x1p32;
/// Runs of one element need no search, so more of them merge at once.
constexpr int64_t firstWays = 128, laterWays = 16;

/// For each element of `[rows, groups, runs, length]`, how many in its group are greater. The runs
/// descend, and their length is at most `longest`.
Value countGreater(Node &n, Value runs, int64_t longest) {
  Dims shape(shapeOf(runs));
  Value length = n.extent(shape[3]), own = n.unsqueeze(runs, 4), count = n.extent(0);
  shape.push_back(shape[2]);
  for (int64_t step = llvm::bit_floor(uint64_t(longest)); step > 0; step /= 2) {
    Value probe = n.map({count}, [&](Expr known) { return known + double(step - 1); });
    Value other = n.gather(runs, shape, {{.axis = 0}, {.axis = 1}, {.axis = 4}, {probe}});
    count = n.map({count, other, own, length}, [&](Expr known, Expr b, Expr a, Expr end) {
      Expr more = known + double(step);
      return select((more <= end) & (b > a), more, known);
    });
  }
  return n.squeeze(n.reduce(ReduceKind::Sum, count, 4), 4);
}

Expr withPosition(Expr key, Expr position) { return key * half + (half - 1 - position); }

Value positionsOf(Node &n, Value elements) {
  return n.map({elements}, [](Expr element) { return ~element & (half - 1); });
}

/// The positions of the `k` greatest of each row of `keys`, which are i64 in the range of an i32.
/// Of equal keys, the earlier comes first. Positions from `end` on are left out.
Value sortGreatest(Node &n, Value keys, Value positions, const Dim &end, const Dim &k) {
  Dim rows = shapeOf(keys)[0], extent = shapeOf(keys)[1];
  // This is below every element. Where several take one place, they leave the next ones as this
  // too.
  Value nothing = n.extent(INT64_MIN);
  Value runs = n.map({keys, positions, n.extent(end), nothing},
                     [](Expr key, Expr position, Expr limit, Expr least) {
                       return select(position < limit, withPosition(key, position), least);
                     });
  runs = n.unsqueeze(runs, 2);
  bool isLast = false;
  for (int64_t span = 1, ways = firstWays; !isLast; span *= std::exchange(ways, laterWays)) {
    // One wide round is cheaper than two.
    isLast = n.provablyAtMost(extent, std::max(span * ways, 2 * firstWays)) ||
             double(span * ways) >= half;
    Dim count = shapeOf(runs)[1], groups = isLast ? 1 : n.simplify(ceilDiv(extent, span * ways));
    Dim width = isLast ? count : n.simplify(min(count, ways));
    runs = n.reshapeAxes(n.pad(runs, 1, 0, groups * width - count, nothing), 1, 2, {groups, width});
    Value places = countGreater(n, runs, std::min(k.getConstant().value_or(span), span));
    Dim kept = isLast ? k : n.simplify(min(k, span * ways));
    runs = n.scatter(runs, n.broadcast(nothing, {rows, groups, kept}),
                     {{.axis = 0}, {.axis = 1}, {places}});
  }
  return positionsOf(n, n.squeeze(runs, 1));
}

/// Whether it pays to take one maximum after another, as for a router's choice of experts. Those
/// share one launch, with whatever makes the rows.
bool areFewOfFew(const Dim &extent, const Dim &k) {
  constexpr int64_t longest = 128, most = 8;
  return extent.getConstant().value_or(INT64_MAX) <= longest &&
         k.getConstant().value_or(INT64_MAX) <= most;
}

/// As `sortGreatest`, for whole rows, by `k` maxima.
Value takeGreatest(Node &n, Value keys, int64_t k) {
  Value elements = n.map({keys, n.iota(shapeOf(keys)[1], 0)}, withPosition);
  SmallVector<Value> taken{n.reduce(ReduceKind::Max, elements, 1)};
  while (std::ssize(taken) < k) {
    Value rest =
        n.map({elements, taken.back(), n.extent(INT64_MIN)},
              [](Expr own, Expr last, Expr least) { return select(own < last, own, least); });
    taken.push_back(n.reduce(ReduceKind::Max, rest, 1));
  }
  return positionsOf(n, n.concat(taken, 1));
}

/// The size of the groups among which to select, or 0 if sorting everything is faster.
int64_t chooseGroup(ArrayRef<Dim> shape, const Dim &k) {
  // Selecting takes a few more launches, in whose time this many keys could be sorted.
  constexpr int64_t fewKeys = 1 << 17, typicalRows = 512, fewCandidates = 64;
  if (!shape[1].isConstant() || !k.isConstant())
    return 0;
  int64_t extent = shape[1].constantTerm(), wanted = k.constantTerm();
  auto group = int64_t(llvm::bit_floor(uint64_t(std::max<int64_t>(fewCandidates / wanted, 4))));
  bool isMuch = double(shape[0].getConstant().value_or(typicalRows)) * double(extent) >= fewKeys;
  return isMuch && extent / 2 >= wanted * group ? group : 0;
}

/// As `sortGreatest`, for whole rows.
Value findGreatest(Node &n, Value keys, const Dim &k) {
  Dim rows = shapeOf(keys)[0], extent = shapeOf(keys)[1];
  int64_t group = chooseGroup(shapeOf(keys), k);
  if (!group)
    return sortGreatest(n, keys, n.iota(extent, 0), extent, k);
  Dim groups = ceilDiv(extent, group);
  Value padded = n.pad(keys, 1, 0, groups * group - extent, n.extent(INT32_MIN));
  Value maxima = n.reduce(ReduceKind::Max, n.reshapeAxes(padded, 1, 2, {groups, group}), 2);
  Value best = findGreatest(n, n.squeeze(maxima, 2), k);
  Value positions = n.map({n.unsqueeze(best, 2), n.iota(Dim(group), 0)},
                          [&](Expr which, Expr place) { return which * double(group) + place; });
  positions = n.mergeAxes(positions, 1, 3);
  return sortGreatest(n, n.gather(keys, {rows, k * group}, {{.axis = 0}, {positions}}), positions,
                      extent, k);
}

/// Signed integers in the order of the elements. A NaN is the greatest, and the zeros are equal.
Value getKeys(Node &n, Value x) {
  Type type = elementTypeOf(x), word = type.isF64() ? n.i64() : n.i32();
  double sign = type.getIntOrFloatBitWidth() == 64 ? -0x1p63 : -0x1p31;
  return n.map(n.i64(), {x}, [&](Expr a) {
    if (!a.isFloat())
      return type.isUnsignedInteger() ? a.cast(n.i64()) + sign : a.cast(n.i64());
    Expr bits = a.bitcast(word), size = bits & ~bits.like(sign);
    Expr key = select(a < 0, -size, size);
    // Unlike a test for NaN, a comparison is a decision, so a 16-bit input is rounded before it.
    return select(abs(a) <= INFINITY, key, ~bits.like(sign)).cast(n.i64());
  });
}

void importTopK(Node &n) {
  Value input = n.input(0, Numbers);
  int64_t axis = n.axisOf(input, -1), last = rankOf(input) - 1;
  Value moved = n.moveAxis(input, axis, last), x = n.mergeAxes(moved, 0, last);
  if (!n.has("k"))
    n.scalarInput(1, Indices);
  Dim extent = shapeOf(x)[1], k = n.has("k") ? n.count("k") : n.shapeInput(1).front();
  n.requireAtMost(k, extent, "k must not exceed the axis");
  n.checkAtLaunch(extent, INT32_MAX, "the axis must have fewer than 2^31 elements");
  auto pick = [&](Value from, Value positions) {
    return n.gather(from, shapeOf(positions), {{.axis = 0}, {positions}});
  };

  Value keys = getKeys(n, x), order;
  if (!n.flag("largest", true))
    keys = n.map({keys}, std::bit_not());
  if (k == 0) {
    order = n.fill({shapeOf(x)[0], 0}, n.i64(), 0);
  } else if (elementTypeOf(x).getIntOrFloatBitWidth() < 64) {
    order =
        areFewOfFew(extent, k) ? takeGreatest(n, keys, k.constantTerm()) : findGreatest(n, keys, k);
  } else {
    // Equal keys keep their order, so the low halves can be sorted first and the high ones after.
    Value low = n.map({keys}, [](Expr key) { return (key & (half - 1)) - half / 2; });
    Value high = n.map({keys}, [](Expr key) { return key.apply<arith::ShRSIOp>(32); });
    order = findGreatest(n, low, extent);
    order = pick(order, findGreatest(n, pick(high, order), k));
  }
  for (Value output : {pick(x, order), order})
    n.emit(n.moveAxis(n.reshapeAxes(output, 0, 1, shapeOf(moved).drop_back()), last, axis));
}

} // namespace

OperatorTable getSortingOperators() {
  static const Operator table[] = {
      {"TopK", 2, importTopK, "axis k largest sorted",
       "A merge sort, whose rounds are three launches each: one round up to 256 elements, and "
       "about one "
       "more for each factor of 16. With a constant k and axis, long rows are first cut down to "
       "their best groups of elements. Up to 8 of up to 128 take one launch. A NaN is the largest "
       "value."},
  };
  return table;
}

} // namespace warpsmith::import
