#include "compiler/import/operators/SortedScatter.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

int64_t countOf(Value x) { return shapeOf(x).front().constantTerm(); }

/// The running sums of a long vector. A scan gives each row one warp, so it is cut into many.
Value scanInPieces(Builder &b, Value x) {
  constexpr int64_t length = 1024;
  int64_t pieces = llvm::divideCeilSigned(countOf(x), length);
  Value padded = b.pad(x, 0, 0, pieces * length - countOf(x), b.fill({}, elementTypeOf(x), 0));
  Value inner = b.scan(b.reshape(padded, {pieces, length}), 1);
  Value totals = b.slice(inner, 1, length - 1, 1);
  Value sums = b.map({inner, b.scan(totals, 0), totals},
                     [](Expr own, Expr through, Expr total) { return own + (through - total); });
  return b.slice(b.mergeAxes(sums, 0, 2), 0, 0, countOf(x));
}

/// The order that sorts `keys`, which lie from 0 to `greatest`, and keeps equal ones as they are.
/// It is a radix sort: with the elements listed digit by digit, a running count gives their places.
Value getSortedOrder(Builder &b, Value keys, int64_t greatest) {
  constexpr int64_t radix = 16;
  Dim count = countOf(keys);
  Type i32 = IntegerType::get(keys.getContext(), 32);
  Value all = b.iota(count, 0), order = all;
  for (int64_t unit = 1; unit <= greatest; unit *= radix) {
    Value digits = b.map({b.take(keys, 0, order)},
                         [&](Expr key) { return key / static_cast<double>(unit) % radix; });
    Value hot = b.map(i32, {digits, b.iota({radix, count}, 0)},
                      [&](Expr digit, Expr row) { return equal(digit, row).cast(i32); });
    Value counts = b.reshape(scanInPieces(b, b.mergeAxes(hot, 0, 2)), {radix, count});
    Value places = b.map({b.gather(counts, count, {{digits}, {.axis = 0}})},
                         [](Expr through) { return through - 1; });
    order = b.scatter(order, all, {{places}});
  }
  return order;
}

/// Gives each row the combination of itself and the earlier rows of its key. Each round combines
/// runs that the one before has finished.
Value combineRuns(Builder &b, Value keys, Value rows, Value identity,
                  function_ref<Expr(Expr, Expr)> combine) {
  constexpr int64_t runsAtOnce = 8;
  Value all = b.iota(shapeOf(keys), 0);
  for (int64_t length = 1; length < countOf(keys); length *= runsAtOnce) {
    SmallVector<Value> operands = {identity, rows};
    for (int64_t back = length; back < std::min(runsAtOnce * length, countOf(keys));
         back += length) {
      Value earlier = b.map({all}, [&](Expr i) { return i - static_cast<double>(back); });
      Value belongs = b.map(b.boolean(), {earlier, b.take(keys, 0, earlier), keys},
                            [](Expr i, Expr key, Expr own) { return (i >= 0) & equal(key, own); });
      // A row without such a partner reads itself, which is already in the cache.
      Value source = b.map({earlier, all, belongs},
                           [](Expr i, Expr own, Expr takes) { return select(takes, i, own); });
      operands.append({b.unsqueeze(belongs, 1), b.take(rows, 0, source)});
    }
    rows = b.mapAll(elementTypeOf(identity), operands, [&](ArrayRef<Expr> elements) {
      Expr total = elements[1];
      for (size_t i = 2; i < elements.size(); i += 2)
        total = combine(select(elements[i], elements[i + 1], elements[0]), total);
      return total;
    });
  }
  return rows;
}

/// `[positions, width]` from a key for each of the `rows`. The key `positions` goes nowhere.
Value combineRows(Builder &b, int64_t positions, Value keys, Value rows, Value identity,
                  function_ref<Expr(Expr, Expr)> combine) {
  Value order = getSortedOrder(b, keys, positions), nowhere = b.extent(positions);
  keys = b.take(keys, 0, order);
  rows = combineRuns(b, keys, b.take(rows, 0, order), identity, combine);
  Value next = b.pad(b.slice(keys, 0, 1, countOf(keys) - 1), 0, 0, 1, nowhere);
  Value targets = b.map({keys, next, nowhere}, [](Expr key, Expr following, Expr outside) {
    return select(equal(key, following), outside, key);
  });
  return b.scatter(rows, b.broadcast(identity, {positions, shapeOf(rows).back()}),
                   {{b.unsqueeze(targets, 1)}, {.axis = 1}});
}

} // namespace

bool isWorthSorting(ArrayRef<Dim> dest, ArrayRef<Dim> updates, int64_t axis) {
  // Sorting takes tens of kernels, and each update costs as much as a thousand comparisons. The
  // updates' positions are counted in 32 bits.
  constexpr int64_t leastPositions = 1024, leastUpdates = 64, leastComparisons = int64_t{1} << 31;
  std::optional<int64_t> positions = dest[axis].getConstant();
  std::optional<int64_t> count = product(updates).getConstant();
  return positions >= leastPositions && updates[axis].getConstant() >= leastUpdates &&
         count >= leastComparisons / *positions && *count <= INT32_MAX;
}

Value combineBySorting(Builder &builder, ArrayRef<Dim> dest, Value indices, Value updates,
                       int64_t axis, Value identity, function_ref<Expr(Expr, Expr)> combine) {
  auto asRows = [&](Value x) {
    return builder.mergeAxes(builder.moveAxis(x, axis, 0), 1, rankOf(x));
  };
  Value keys = asRows(indices), rows = asRows(updates);
  int64_t extent = dest[axis].constantTerm();
  // Where the columns of a row have their own indices, each element is a row.
  Dim columns = shapeOf(keys).back();
  keys = builder.map(
      {keys, builder.iota(shapeOf(keys), 1), builder.extent(extent), builder.extent(columns)},
      [](Expr index, Expr column, Expr count, Expr width) {
        return select((index >= 0) & (index < count), index * width + column, count * width);
      });
  keys = builder.mergeAxes(keys, 0, 2);
  rows = builder.reshape(rows, {countOf(keys), floorDiv(shapeOf(rows).back(), columns)});
  Value totals =
      combineRows(builder, extent * columns.constantTerm(), keys, rows, identity, combine);

  Dims moved(dest);
  std::rotate(moved.begin(), moved.begin() + axis, moved.begin() + axis + 1);
  return builder.moveAxis(builder.reshape(totals, moved), 0, axis);
}

} // namespace warpsmith::import
