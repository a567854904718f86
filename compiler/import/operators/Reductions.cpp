// Reductions, arg-reductions and scans.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"
#include "support/HostTensor.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

/// Reduces one axis and keeps it. The result may be in the wide type.
using Reducer = Value (*)(Node &, Value, int64_t axis);

Value sum(Node &n, Value x, int64_t axis) { return n.reduce(ReduceKind::Sum, x, axis); }

Value mean(Node &n, Value x, int64_t axis) { return n.mean(x, axis); }

template <ReduceKind Kind>
Value plain(Node &n, Value x, int64_t axis) {
  return n.reduce(Kind, x, axis, isa<FloatType>(elementTypeOf(x)) ? elementTypeOf(x) : Type());
}

template <ReduceKind Kind>
Value extremum(Node &n, Value x, int64_t axis) {
  Type type = elementTypeOf(x);
  if (type.isInteger(1)) {
    Value extreme = n.reduce(Kind, n.cast(x, IntegerType::get(x.getContext(), 32)), axis);
    return n.map(type, {extreme}, [](Expr a) { return a > 0; });
  }
  Value result = plain<Kind>(n, x, axis);
  if (elementTypeOf(result) == type)
    return result;
  // An empty axis gives the wide type's extreme value, which must become the narrow type's.
  unsigned width = type.getIntOrFloatBitWidth();
  double low = type.isUnsignedInteger() ? 0 : static_cast<double>(llvm::minIntN(width));
  double high = low + static_cast<double>(llvm::maxUIntN(width));
  return n.map({result}, [&](Expr a) { return minimum(maximum(a, low), high); });
}

/// Integers pass through doubles, for the functions that only floats have.
Value asFloat(Node &n, Value x) {
  return isa<FloatType>(elementTypeOf(x)) ? x : n.cast(x, Float64Type::get(x.getContext()));
}

Value sumOfMagnitudes(Node &n, Value x, int64_t axis) {
  return sum(n, n.map(wideTypeOf(x), {x}, [](Expr a) { return abs(a); }), axis);
}

Value sumOfSquares(Node &n, Value x, int64_t axis) {
  return sum(n, n.map(wideTypeOf(x), {x}, [](Expr a) { return a * a; }), axis);
}

Value length(Node &n, Value x, int64_t axis) {
  return n.map({asFloat(n, sumOfSquares(n, x, axis))}, [](Expr a) { return sqrt(a); });
}

Value logSum(Node &n, Value x, int64_t axis) {
  return n.map({asFloat(n, sum(n, x, axis))}, [](Expr a) { return log(a); });
}

Value logSumExp(Node &n, Value x, int64_t axis) {
  x = asFloat(n, x);
  Value shift = n.map({n.reduce(ReduceKind::Max, x, axis)},
                      [](Expr top) { return select(abs(top) < INFINITY, top, 0); });
  Value terms = n.map({shift, x}, [](Expr top, Expr a) { return exp(a - top); });
  return n.map({sum(n, terms, axis), shift}, [](Expr total, Expr top) { return log(total) + top; });
}

/// Makes the sorted `axes` into one, moving them to the end unless they are neighbours.
std::pair<Value, int64_t> joinAxes(Node &n, Value x, ArrayRef<int64_t> axes) {
  int64_t count = std::ssize(axes);
  if (count > 0 && axes.back() - axes.front() == count - 1)
    return {n.mergeAxes(x, axes.front(), axes.back() + 1), axes.front()};
  Extents order;
  for (int64_t axis = 0; axis < rankOf(x); ++axis)
    if (!llvm::is_contained(axes, axis))
      order.push_back(axis);
  llvm::append_range(order, axes);
  return {n.mergeAxes(n.transpose(x, order), rankOf(x) - count, rankOf(x)), rankOf(x) - count};
}

template <Reducer Reduce, Kinds Allowed = Numbers>
void importReduction(Node &n) {
  Value x = n.input(0, Allowed);
  Extents axes = n.checkAxes(n.integersFrom("axes", 1), rankOf(x));
  if (axes.empty() && !n.flag("noop_with_empty_axes"))
    axes = llvm::to_vector<4>(llvm::seq(rankOf(x)));
  llvm::sort(axes);
  Dims shape;
  for (auto [axis, extent] : llvm::enumerate(shapeOf(x))) {
    if (!llvm::is_contained(axes, static_cast<int64_t>(axis)))
      shape.push_back(extent);
    else if (n.flag("keepdims", true))
      shape.push_back(1);
  }
  auto [joined, axis] = joinAxes(n, x, axes);
  n.emit(n.reshape(n.store(Reduce(n, joined, axis), elementTypeOf(x)), shape));
}

/// Finds the extreme value, then the first or last position that has it. A NaN is extreme.
Value findPosition(Node &n, ReduceKind kind, Value x, int64_t axis, bool last) {
  n.requireAtMost(1, shapeOf(x)[axis], "the searched axis must not be empty");
  // A GPU compares and shuffles an i32 in half the instructions.
  Type type = n.provablyAtMost(shapeOf(x)[axis], INT32_MAX) ? n.i32() : n.i64();
  Value miss = n.cast(n.extent(last ? 0 : shapeOf(x)[axis] - 1), type);
  Value hits = n.map({n.cast(n.iota(shapeOf(x), axis), type), miss, x, n.reduce(kind, x, axis)},
                     [](Expr position, Expr otherwise, Expr a, Expr extreme) {
                       Expr hit = equal(a, extreme);
                       return select(a.isFloat() ? hit | isNaN(a) : hit, position, otherwise);
                     });
  return n.cast(n.reduce(last ? ReduceKind::Max : ReduceKind::Min, hits, axis), n.i64());
}

template <ReduceKind Kind>
void importArgReduction(Node &n) {
  Value x = n.input(0, Numbers);
  int64_t axis = n.axisOf(x, 0);
  Value position = findPosition(n, Kind, x, axis, n.flag("select_last_index"));
  n.emit(n.flag("keepdims", true) ? position : n.squeeze(position, axis));
}

void importHardmax(Node &n) {
  Value x = n.input(0, Floats);
  auto [rows, axis] = n.getSoftmaxAxis(x);
  Value hot =
      n.map(elementTypeOf(x),
            {n.iota(shapeOf(rows), axis), findPosition(n, ReduceKind::Max, rows, axis, false)},
            [&](Expr i, Expr top) { return equal(i, top).cast(elementTypeOf(x)); });
  n.emit(n.reshape(hot, shapeOf(x)));
}

/// `x` along `axis` moved on by one place, with `first` in front.
Value shift(Node &n, Value x, int64_t axis, double first) {
  return n.slice(n.pad(x, axis, 1, 0, n.fill({}, elementTypeOf(x), first)), axis, 0,
                 shapeOf(x)[axis]);
}

/// A way to combine floats or integers that the scan primitive lacks.
struct Combination {
  double identity;
  Reducer reduce;
  Expr (*combine)(Expr, Expr);
};

/// Scans the last axis in linear time: within short blocks by reducing each prefix, and then the
/// blocks' totals in the same way. Each element of `x` stands for `reach` of the whole row.
Value scanInBlocks(Node &n, Value x, const Combination &how, int64_t reach = 1) {
  constexpr int64_t block = 16;
  int64_t last = rankOf(x) - 1;
  Dim extent = shapeOf(x)[last], blocks = n.simplify(ceilDiv(extent, block));
  if (n.provablyAtMost(extent, block) || reach * block >= maxElementCount) {
    Dims pairs{extent, extent};
    Value prefixes = n.map({n.unsqueeze(x, last), n.iota(pairs, 0), n.iota(pairs, 1)},
                           [&](Expr a, Expr i, Expr j) { return select(j <= i, a, how.identity); });
    return n.squeeze(how.reduce(n, prefixes, last + 1), last + 1);
  }
  x = n.pad(x, last, 0, blocks * block - extent, n.fill({}, elementTypeOf(x), how.identity));
  Value inner = scanInBlocks(n, n.reshapeAxes(x, last, last + 1, {blocks, block}), how);
  Value totals = n.squeeze(n.slice(inner, last + 1, block - 1, 1), last + 1);
  Value before = shift(n, scanInBlocks(n, totals, how, reach * block), last, how.identity);
  Value whole = n.map({n.unsqueeze(before, last + 1), inner}, how.combine);
  return n.slice(n.mergeAxes(whole, last, last + 2), last, 0, extent);
}

Value scanWith(Node &n, Value x, int64_t axis, const Combination &how) {
  Value rows = n.moveAxis(x, axis, rankOf(x) - 1);
  Value y = scanInBlocks(n, n.store(n.mergeAxes(rows, 0, rankOf(x) - 1), wideTypeOf(x)), how);
  return n.moveAxis(n.reshape(n.store(y, elementTypeOf(x)), shapeOf(rows)), rankOf(x) - 1, axis);
}

template <ReduceKind Kind>
void importCumulation(Node &n) {
  Value x = n.input(0, Numbers);
  int64_t axis = n.checkAxis(n.integerInput(1), rankOf(x));
  Dim extent = shapeOf(x)[axis];
  auto orient = [&](Value y) {
    return n.flag("reverse") ? n.slice(y, axis, extent - 1, extent, -1) : y;
  };
  Value terms = orient(x);
  if (n.flag("exclusive"))
    terms = shift(n, terms, axis, Kind == ReduceKind::Sum ? 0 : 1);
  Combination product{1, plain<ReduceKind::Prod>, [](Expr a, Expr b) { return a * b; }};
  n.emit(orient(Kind == ReduceKind::Sum ? n.scan(terms, axis) : scanWith(n, terms, axis, product)));
}

Expr logAddExp(Expr a, Expr b) {
  Expr top = maximum(a, b);
  return select(abs(top) < INFINITY, top + exp(-abs(a - b)).apply<math::Log1pOp>(), top);
}

void importLogCumSumExp(Node &n) {
  Value x = n.input(0, Floats);
  n.emit(scanWith(n, x, n.axisOf(x, 0), {-INFINITY, logSumExp, logAddExp}));
}

} // namespace

OperatorTable getReductionOperators() {
  constexpr StringRef reduces = "axes keepdims noop_with_empty_axes";
  constexpr StringRef searches = "axis keepdims select_last_index";
  static const Operator table[] = {
      {"ArgMax", 1, importArgReduction<ReduceKind::Max>, searches},
      {"ArgMin", 1, importArgReduction<ReduceKind::Min>, searches},
      {"CumProd", 2, importCumulation<ReduceKind::Prod>, "exclusive reverse"},
      {"CumSum", 2, importCumulation<ReduceKind::Sum>, "exclusive reverse"},
      {"Hardmax", 1, importHardmax, "axis"},
      {"LogCumSumExp", 1, importLogCumSumExp, "axis"},
      {"ReduceL1", 2, importReduction<sumOfMagnitudes>, reduces},
      {"ReduceL2", 2, importReduction<length>, reduces},
      {"ReduceLogSum", 2, importReduction<logSum>, reduces},
      {"ReduceLogSumExp", 2, importReduction<logSumExp>, reduces},
      {"ReduceMax", 2, importReduction<extremum<ReduceKind::Max>, Anything>, reduces},
      {"ReduceMean", 2, importReduction<mean>, reduces},
      {"ReduceMin", 2, importReduction<extremum<ReduceKind::Min>, Anything>, reduces},
      {"ReduceProd", 2, importReduction<plain<ReduceKind::Prod>>, reduces},
      {"ReduceSum", 2, importReduction<plain<ReduceKind::Sum>>, reduces},
      {"ReduceSumSquare", 2, importReduction<sumOfSquares>, reduces},
  };
  return table;
}

} // namespace warpsmith::import
