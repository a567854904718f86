// Operators that keep some elements, and so give a shape that depends on data.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

Value flatten(Node &n, Value x) { return n.mergeAxes(x, 0, rankOf(x)); }

/// The positions at which a vector of booleans is true, in order.
Value findTrue(Node &n, Value mask) {
  Dim length = shapeOf(mask)[0];
  Value ones = n.cast(mask, n.i64());
  Value places =
      n.map({n.scan(ones, 0), mask, n.extent(length)},
            [](Expr count, Expr holds, Expr beyond) { return select(holds, count - 1, beyond); });
  Dim count = n.measure(n.reduce(ReduceKind::Sum, ones, 0), length);
  return n.scatter(n.iota(length, 0), n.fill(count, n.i64(), 0), {{places}});
}

/// Row-major positions in a shape as coordinates, with a row for each axis.
Value delinearize(Node &n, Value positions, ArrayRef<Dim> shape) {
  SmallVector<Value> rows;
  for (auto [axis, extent] : llvm::enumerate(shape))
    rows.push_back(
        n.map({n.unsqueeze(positions, 0), n.extent(max(product(shape.drop_front(axis + 1)), 1)),
               n.extent(max(extent, 1))},
              [](Expr at, Expr stride, Expr size) { return at / stride % size; }));
  return rows.empty() ? n.fill({0, shapeOf(positions)[0]}, n.i64(), 0) : n.concat(rows, 0);
}

/// The order in which the last axis is sorted. Equal elements keep theirs.
Value sortPositions(Node &n, Value x, bool descends) {
  return n.applyAll("TopK", {x, n.extents(shapeOf(x).back())}, {{"largest", int64_t(descends)}})[1];
}

Value asNumbers(Node &n, Value x) {
  return elementTypeOf(x) == n.boolean() ? n.cast(x, n.i32()) : x;
}

void importNonZero(Node &n) {
  Value x = n.input(0);
  Value found = delinearize(n, findTrue(n, flatten(n, n.cast(x, n.boolean()))), shapeOf(x));
  n.noteCoordinates(found, shapeOf(x));
  n.emit(found);
}

void importCompress(Node &n) {
  Value x = n.has("axis") ? n.input(0) : flatten(n, n.input(0)), mask = n.input(1, Bools, 1, 1);
  int64_t axis = n.axisOf(x, 0);
  mask = n.slice(mask, 0, 0, n.simplify(min(shapeOf(mask)[0], shapeOf(x)[axis])));
  n.emit(n.take(x, axis, findTrue(n, mask)));
}

/// The lexicographic order of a matrix's rows, by a stable sort on each column from the last.
Value sortRows(Node &n, Value rows) {
  Dim width = shapeOf(rows)[1];
  if (width == 1)
    return sortPositions(n, flatten(n, rows), false);
  return n
      .loop(width, n.iota(shapeOf(rows)[0], 0),
            [&](const Dim &round, ArrayRef<Value> order) {
              Value column =
                  n.take(flatten(n, n.slice(rows, 1, width - 1 - round, 1)), 0, order[0]);
              return Round{{n.take(order[0], 0, sortPositions(n, column, false))}};
            })
      .front();
}

void importUnique(Node &n) {
  Value x = n.has("axis") ? n.input(0) : flatten(n, n.input(0));
  int64_t axis = n.axisOf(x, 0);
  Dim length = shapeOf(x)[axis];
  Value rows = n.mergeAxes(n.moveAxis(asNumbers(n, x), axis, 0), 1, rankOf(x));
  auto invert = [&](Value order, Value values) { return n.scatter(values, values, {{order}}); };

  // A group of equal rows starts wherever a sorted row differs from the one before it.
  Value order = sortRows(n, rows), sorted = n.take(rows, 0, order), at = n.iota(length, 0);
  Value before = n.take(sorted, 0, n.map({at}, [](Expr i) { return maximum(i - 1, 0); }));
  Value differences = n.map(n.i64(), {sorted, before}, [&](Expr a, Expr b) {
    Expr same = a.isFloat() ? equal(a, b) | (isNaN(a) & isNaN(b)) : equal(a, b);
    return 1 - same.cast(n.i64());
  });
  Value begins = n.map(n.boolean(), {flatten(n, n.reduce(ReduceKind::Sum, differences, 1)), at},
                       [](Expr count, Expr i) { return (count > 0) | equal(i, 0); });
  Value groups = n.map({n.scan(n.cast(begins, n.i64()), 0)}, [](Expr count) { return count - 1; });
  Value starts = findTrue(n, begins), firsts = n.take(order, 0, starts);
  Dim count = shapeOf(starts)[0];
  Value ends = n.slice(n.concat({starts, n.extents(length)}, 0), 0, 1, count);
  Value counts = n.map({ends, starts}, std::minus());
  if (!n.flag("sorted", true)) {
    Value byPlace = sortPositions(n, firsts, false);
    firsts = n.take(firsts, 0, byPlace);
    counts = n.take(counts, 0, byPlace);
    groups = n.take(invert(byPlace, n.iota(count, 0)), 0, groups);
  }
  for (Value output : {n.take(x, axis, firsts), firsts, invert(order, groups), counts})
    n.emit(output);
}

/// The least and greatest coordinates of boxes along one of their two axes.
std::pair<Value, Value> getEdges(Node &n, Value boxes, int64_t axis) {
  auto get = [&](int64_t place) { return n.squeeze(n.slice(boxes, 3, place, 1), 3); };
  bool isCentred = n.flag("center_point_box");
  return {n.map({get(axis), get(axis + 2)},
                [&](Expr a, Expr b) { return isCentred ? a - b / 2 : minimum(a, b); }),
          n.map({get(axis), get(axis + 2)},
                [&](Expr a, Expr b) { return isCentred ? a + b / 2 : maximum(a, b); })};
}

/// From boxes `[batch, classes, n, 4]`, the intersection over union of each pair.
Value getOverlaps(Node &n, Value boxes) {
  Value shared = n.fill({}, elementTypeOf(boxes), 1), area = shared;
  for (int64_t axis : {0, 1}) {
    auto [low, high] = getEdges(n, boxes, axis);
    area = n.map({area, low, high}, [](Expr known, Expr a, Expr b) { return known * (b - a); });
    shared = n.map({shared, n.unsqueeze(low, 2), n.unsqueeze(low, 3), n.unsqueeze(high, 2),
                    n.unsqueeze(high, 3)},
                   [](Expr known, Expr a, Expr b, Expr c, Expr d) {
                     return known * maximum(minimum(c, d) - maximum(a, b), 0);
                   });
  }
  return n.map({shared, n.unsqueeze(area, 2), n.unsqueeze(area, 3)}, [](Expr both, Expr a, Expr b) {
    return select(both > 0, both / (a + b - both), 0);
  });
}

/// A box stays unless a better one that stays overlaps it. All boxes apply that rule at once until
/// nothing changes, which takes one round for each link of the longest chain of overlaps.
void importNonMaxSuppression(Node &n) {
  Value scores = n.input(1, Floats, 3, 3);
  Dims shape(shapeOf(scores));
  Value boxes = n.conform(n.input(0, Floats), {shape[0], shape[2], 4}, "each score needs a box");
  auto getScalar = [&](size_t index, Kinds kinds, Type type) {
    return n.hasInput(index) ? n.cast(n.scalarInput(index, kinds), type) : n.fill({}, type, 0);
  };
  auto greatest = [&](Value x) {
    return n.map({n.reduce(ReduceKind::Max, flatten(n, x), 0)},
                 [](Expr a) { return maximum(a, 0); });
  };

  // Only as many boxes take part as pass the threshold in the fullest class.
  Value passing = n.fill({shape[0], shape[1], 1}, n.i64(), 0);
  passing = n.map({passing, n.extent(shape[2])}, std::plus());
  if (n.hasInput(4)) {
    Value passes =
        n.map(n.boolean(), {scores, getScalar(4, Floats, elementTypeOf(scores))}, std::greater());
    scores =
        n.map({scores, passes}, [](Expr score, Expr is) { return select(is, score, -INFINITY); });
    passing = n.reduce(ReduceKind::Sum, n.cast(passes, n.i64()), 2);
    shape[2] = n.measure(greatest(passing), shape[2], ".candidates");
  }
  Value order = n.applyAll("TopK", {scores, n.extents(shape[2])})[1];
  boxes = n.gather(n.cast(boxes, n.f32()), {shape[0], shape[1], shape[2], 4},
                   {{.axis = 0}, {n.unsqueeze(order, 3)}, {.axis = 3}});
  Value ranks = n.iota(shape[2], 0), threshold = getScalar(3, Floats, n.f32());
  Value candidates = n.map(n.i32(), {ranks, passing},
                           [&](Expr rank, Expr count) { return (rank < count).cast(n.i32()); });

  Value stays =
      n.loop(shape[2], candidates, [&](const Dim &, ArrayRef<Value> last) {
         Value hits = n.map({n.unsqueeze(last[0], 2), getOverlaps(n, boxes), threshold, ranks,
                             n.unsqueeze(ranks, 1)},
                            [](Expr is, Expr overlap, Expr most, Expr other, Expr own) {
                              return select((overlap > most) & (other < own), is, 0);
                            });
         Value next = n.map({candidates, n.squeeze(n.reduce(ReduceKind::Max, hits, 3), 3)},
                            [](Expr is, Expr hit) { return is & ~hit; });
         Value changes = greatest(n.map({next, last[0]}, std::bit_xor()));
         return Round{.carried = {next}, .goesOn = n.reshape(n.cast(changes, n.boolean()), {})};
       }).front();

  Value chosen = n.map(
      n.boolean(), {stays, n.scan(stays, 2), getScalar(2, Indices, n.i64())},
      [&](Expr is, Expr count, Expr most) { return (is > 0) & (count.cast(n.i64()) <= most); });
  Value positions = findTrue(n, flatten(n, chosen));
  Value columns = n.concat({n.slice(delinearize(n, positions, shape), 0, 0, 2),
                            n.unsqueeze(n.take(flatten(n, order), 0, positions), 0)},
                           0);
  n.emit(n.transpose(columns, {1, 0}));
}

} // namespace

OperatorTable getSelectionOperators() {
  static const Operator table[] = {
      {"Compress", 2, importCompress, "axis"},
      {"NonMaxSuppression", 5, importNonMaxSuppression, "center_point_box",
       "Each round compares all pairs of the boxes that pass the score's threshold."},
      {"NonZero", 1, importNonZero},
      {"Unique", 1, importUnique, "axis sorted", "All NaNs are one value."},
  };
  return table;
}

} // namespace warpsmith::import
