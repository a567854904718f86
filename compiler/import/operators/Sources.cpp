// Operators that make a tensor from attributes, shapes and coordinates.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"

#include <cmath>

using namespace mlir;
using warpsmith::graph::KnownElement;

namespace warpsmith::import {
namespace {

Value makeReals(Node &n, ArrayRef<double> values) {
  auto elements = llvm::map_range(values, graph::ofReal);
  return n.constant({n.f32(), {std::ssize(values)}, {elements.begin(), elements.end()}});
}

void importConstant(Node &n) {
  if (n.has("value_int"))
    n.emit(n.extent(n.get<int64_t>("value_int")));
  else if (n.has("value_ints"))
    n.emit(n.extents(graph::toDims(n.integers("value_ints", {}))));
  else if (n.has("value_float"))
    n.emit(n.fill({}, n.f32(), n.get<double>("value_float")));
  else if (n.has("value_floats"))
    n.emit(makeReals(n, n.get<std::vector<double>>("value_floats")));
  else
    n.emit(n.constant(n.get<onnx::Tensor>("value")));
}

void importConstantOfShape(Node &n) {
  Value value = n.has("value") ? n.reshape(n.constant(n.get<onnx::Tensor>("value")), {})
                               : n.fill({}, n.f32(), 0);
  n.emit(n.broadcast(value, n.shapeInput(0)));
}

void importShape(Node &n) {
  int64_t rank = rankOf(n.input(0));
  auto bound = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  int64_t start = bound(n.integer("start", 0)), end = bound(n.integer("end", rank));
  n.emit(n.extents(shapeOf(n.input(0)).slice(start, std::max<int64_t>(end - start, 0))));
}

void importSize(Node &n) { n.emit(n.extent(product(shapeOf(n.input(0))))); }

/// `ceil((limit - start) / delta)`, or 0.
Dim countRange(Node &n, const KnownElement &start, const KnownElement &limit,
               const KnownElement &delta) {
  if (start.real && limit.real && delta.real) {
    double count = std::ceil((*limit.real - *start.real) / *delta.real);
    if (!(count < 0x1p62))
      n.fail("the range from {} to {} by {} has no end", *start.real, *limit.real, *delta.real);
    return static_cast<int64_t>(std::max(count, 0.0));
  }
  auto from = start.asFraction(), to = limit.asFraction(), step = delta.asFraction();
  if (!from || !to || !step || step->isRounded() || (from->isRounded() && to->isRounded()))
    n.fail("the length of the range cannot be written in whole numbers; fix it with --dim");
  Dim span =
      (to->numerator * from->denominator - from->numerator * to->denominator) * step->denominator;
  Dim stride = step->numerator * from->denominator * to->denominator;
  if (n.provablyAtMost(stride, 0)) {
    span = -span;
    stride = -stride;
  }
  n.requireAtMost(1, stride, "the step must not be zero or change its sign");
  Dim count = ceilDiv(span, stride);
  return n.simplify(max(count, 0));
}

/// The same for numbers that depend on data.
Dim measureRange(Node &n, Value start, Value limit, Value delta) {
  Type wide = isa<FloatType>(elementTypeOf(start)) ? n.f64() : n.i64();
  Value moves = n.cast(n.cast(delta, n.boolean()), n.i64());
  if (n.getKnownDim(moves) != Dim(1))
    moves = n.checkOnDevice(moves, 1, 1, ", and the step of a range cannot be zero");
  return n.measure(n.map({moves, n.cast(start, wide), n.cast(limit, wide), n.cast(delta, wide)},
                         [&](Expr valid, Expr from, Expr to, Expr by) {
                           Expr span = select(by < 0, from - to, to - from),
                                stride = select(valid > 0, abs(by), 1);
                           Expr count = span.isFloat() ? minimum(-floor(-span / stride), 0x1p62)
                                                       : (span - 1) / stride + 1;
                           return select(span > 0, count, 0).cast(n.i64());
                         }));
}

void importRange(Node &n) {
  Value start = n.scalarInput(0, Numbers);
  n.requireSameType(start, n.scalarInput(1));
  Value delta = n.scalarInput(2);
  n.requireSameType(start, delta);
  auto known = [&](size_t index) { return n.knownInput(index).front(); };
  bool isFromData = n.dependsOnData(0) || n.dependsOnData(1) || n.dependsOnData(2);
  Value steps = n.iota(isFromData ? measureRange(n, start, n.scalarInput(1), delta)
                                  : countRange(n, known(0), known(1), known(2)),
                       0);
  Type type = graph::getComputeType(elementTypeOf(start));
  n.emit(n.map({start, delta, steps},
               [&](Expr first, Expr step, Expr i) { return first + i.cast(type) * step; }));
}

/// How far above the main diagonal each element of the last two axes is.
Value getDiagonals(Node &n, Value x) {
  ArrayRef<Dim> matrix = shapeOf(x).take_back(2);
  return n.map({n.iota(matrix, 1), n.iota(matrix, 0)}, std::minus());
}

void importTrilu(Node &n) {
  Value x = n.input(0, Anything, 2);
  Value k = n.hasInput(1) ? n.cast(n.scalarInput(1, Indices), n.i64()) : n.extent(0);
  bool upper = n.flag("upper", true);
  n.emit(n.map({x, getDiagonals(n, x), k}, [&](Expr a, Expr diagonal, Expr edge) {
    return select(upper ? diagonal >= edge : diagonal <= edge, a, 0);
  }));
}

void importEyeLike(Node &n) {
  Value x = n.input(0, Anything, 2, 2);
  Type type = n.has("dtype") ? n.getElementType(n.get<int64_t>("dtype")) : elementTypeOf(x);
  n.emit(n.map(type, {getDiagonals(n, x), n.extent(n.integer("k", 0))},
               [&](Expr diagonal, Expr k) { return equal(diagonal, k).cast(type); }));
}

void importOneHot(Node &n) {
  Value indices = n.cast(n.input(0, Numbers), n.i64());
  Dim depth = n.measure(n.scalarInput(1, Numbers));
  n.requireAtMost(0, depth, "the depth must not be negative");
  Value values = n.conform(n.input(2), {2}, "there must be two values");
  int64_t axis = n.checkAxis(n.integer("axis", -1), rankOf(indices) + 1);
  Value classes = n.padRank(n.iota(depth, 0), rankOf(indices) + 1 - axis);
  n.emit(n.map({n.slice(values, 0, 0, 1), n.slice(values, 0, 1, 1), n.unsqueeze(indices, axis),
                classes, n.extent(depth)},
               [](Expr off, Expr on, Expr index, Expr at, Expr count) {
                 return select(equal(index, at) | equal(index, at - count), on, off);
               }));
}

} // namespace

OperatorTable getSourceOperators() {
  static const Operator table[] = {
      {"Constant", 0, importConstant, "value value_float value_floats value_int value_ints"},
      {"ConstantOfShape", 1, importConstantOfShape, "value"},
      {"EyeLike", 1, importEyeLike, "dtype k"},
      {"OneHot", 3, importOneHot, "axis"},
      {"Range", 3, importRange, "stash_type"},
      {"Shape", 1, importShape, "start end"},
      {"Size", 1, importSize},
      {"Trilu", 2, importTrilu, "upper"},
  };
  return table;
}

} // namespace warpsmith::import
