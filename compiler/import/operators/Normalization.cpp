// Softmax and the norms. Their statistics stay in the compute type.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

void importSoftmax(Node &n) {
  Value x = n.input(0, Floats);
  auto [rows, axis] = n.getSoftmaxAxis(x);
  n.emit(n.reshape(n.softmax(rows, axis, elementTypeOf(x)), shapeOf(x)));
}

void importLogSoftmax(Node &n) {
  Value x = n.input(0, Floats), y;
  auto [rows, axis] = n.getSoftmaxAxis(x);
  Value shifted = n.map(wideTypeOf(x), {rows, n.reduce(ReduceKind::Max, rows, axis)}, std::minus());
  if (elementTypeOf(x) == wideTypeOf(x)) {
    y = n.map({shifted, n.smallLogSum(shifted, axis)}, std::minus());
  } else {
    Value sum = n.reduce(ReduceKind::Sum, n.map({shifted}, [](Expr a) { return exp(a); }), axis);
    y = n.map(elementTypeOf(x), {shifted, sum}, [](Expr a, Expr total) { return a - log(total); });
  }
  n.emit(n.reshape(y, shapeOf(x)));
}

struct Normalized {
  Value values, mean, inverseDeviation;
};

/// Over the axes from `axis` on. The variance is that of the centred values, which is stable.
Normalized normalize(Node &n, Value x, int64_t axis, bool centre) {
  double epsilon = n.real("epsilon", 1e-5);
  Type type = wideTypeOf(x);
  Value rows = n.mergeAxes(x, axis, rankOf(x)), mean;
  if (centre) {
    mean = n.mean(rows, axis);
    rows = n.map(type, {rows, mean}, std::minus());
  }
  Value variance = n.mean(n.map(type, {rows}, [](Expr a) { return a * a; }), axis);
  Value inverse = n.map({variance}, [&](Expr a) { return 1 / sqrt(a + epsilon); });
  return {n.reshape(n.map(type, {rows, inverse}, std::multiplies()), shapeOf(x)), mean, inverse};
}

/// `bias` may be null.
Value scaleAndShift(Node &n, Value x, Type type, Value scale, Value bias) {
  auto fit = [&](Value factor) {
    if (wideTypeOf(factor) != wideTypeOf(x))
      factor = n.cast(factor, wideTypeOf(x));
    return n.broadcast(factor, shapeOf(x));
  };
  if (!bias)
    return n.map(type, {x, fit(scale)}, std::multiplies());
  return n.map(type, {x, fit(scale), fit(bias)}, [](Expr a, Expr g, Expr b) { return a * g + b; });
}

void importLayerNormalization(Node &n) {
  Value x = n.input(0, Floats);
  auto [values, mean, inverse] = normalize(n, x, n.axisOf(x, -1), /*centre=*/true);
  n.emit(scaleAndShift(n, values, elementTypeOf(x), n.inputLike(1, x),
                       n.hasInput(2) ? n.inputLike(2, x) : nullptr));
  for (Value statistic : {mean, inverse})
    n.emit(n.padRank(n.store(statistic, n.getElementType(n.integer("stash_type", 1))), rankOf(x)));
}

void importRMSNormalization(Node &n) {
  Value x = n.input(0, Floats), scale = n.input(1, Floats);
  Value values = normalize(n, x, n.axisOf(x, -1), /*centre=*/false).values;
  n.emit(
      scaleAndShift(n, n.store(values, wideTypeOf(scale)), elementTypeOf(scale), scale, nullptr));
}

/// A vector with an element for each position along axis 1 of `x`, shaped to broadcast to it.
Value getPerChannel(Node &n, size_t index, Value x) {
  Value vector = n.conform(n.input(index, Floats), shapeOf(x)[1], "each channel needs one value");
  return n.padRank(n.store(vector, wideTypeOf(x)), rankOf(x) - 1);
}

Value scaleChannels(Node &n, Value x, Type type) {
  return scaleAndShift(n, x, type, getPerChannel(n, 1, x), getPerChannel(n, 2, x));
}

void importInstanceNormalization(Node &n) {
  Value x = n.input(0, Floats, 2);
  n.emit(scaleChannels(n, normalize(n, x, 2, /*centre=*/true).values, elementTypeOf(x)));
}

void importGroupNormalization(Node &n) {
  Value x = n.input(0, Floats, 2);
  Dim groups = n.get<int64_t>("num_groups");
  Dim size = n.divide(shapeOf(x)[1], groups, "the groups must divide the channels");
  Value y = normalize(n, n.reshapeAxes(x, 1, 2, {groups, size}), 2, /*centre=*/true).values;
  // Opset 18 has a scale for each group, and opset 21 one for each channel.
  if (n.opset >= 21)
    y = n.reshape(y, shapeOf(x));
  n.emit(n.reshape(scaleChannels(n, y, elementTypeOf(x)), shapeOf(x)));
}

void importBatchNormalization(Node &n) {
  if (n.flag("training_mode"))
    n.fail("training mode is not supported; export the model in evaluation mode");
  Value x = n.input(0, Floats, 2);
  double epsilon = n.real("epsilon", 1e-5);
  Value inverse = n.map({getPerChannel(n, 4, x)}, [&](Expr a) { return 1 / sqrt(a + epsilon); });
  Value values = n.map(wideTypeOf(x), {x, getPerChannel(n, 3, x), inverse},
                       [](Expr a, Expr mean, Expr factor) { return (a - mean) * factor; });
  n.emit(scaleChannels(n, values, elementTypeOf(x)));
}

void importLpNormalization(Node &n) {
  Value x = n.input(0, Floats);
  int64_t p = n.integer("p", 2);
  if (p != 1 && p != 2)
    n.fail("p must be 1 or 2, not {}", p);
  Value terms = n.map(wideTypeOf(x), {x}, [&](Expr a) { return p == 1 ? abs(a) : a * a; });
  n.emit(n.map({x, n.reduce(ReduceKind::Sum, terms, n.axisOf(x, -1))}, [&](Expr a, Expr sum) {
    return select(equal(sum, 0), 0, a / (p == 1 ? sum : sqrt(sum)));
  }));
}

void importLrn(Node &n) {
  Value x = n.input(0, Floats, 2);
  int64_t size = n.count("size");
  double factor = n.real("alpha", 1e-4) / double(size), beta = n.real("beta", 0.75);
  double bias = n.real("bias", 1);
  Value padded = n.pad(x, 1, (size - 1) / 2, size / 2, n.fill({}, elementTypeOf(x), 0));
  Dims windows{shapeOf(x)[1], size};
  Value near = n.take(padded, 1, n.map({n.iota(windows, 0), n.iota(windows, 1)}, std::plus()));
  Value squares = n.map(wideTypeOf(x), {near}, [](Expr a) { return a * a; });
  n.emit(n.map({x, n.squeeze(n.reduce(ReduceKind::Sum, squares, 2), 2)}, [&](Expr a, Expr sum) {
    return a / (sum * factor + bias).apply<math::PowFOp>(beta);
  }));
}

/// Before opset 29, the standard's function takes a difference of squares, which can cancel.
void importMeanVarianceNormalization(Node &n) {
  Value x = n.input(0, Floats), axes = n.extents(graph::toDims(n.integers("axes", {0, 2, 3})));
  double epsilon = n.real("epsilon", 1e-9);
  Value wide = n.store(x, wideTypeOf(x));
  Value centred = n.map({wide, n.apply("ReduceMean", {wide, axes})}, std::minus());
  Value variance = n.apply("ReduceMean", {n.map({centred}, [](Expr a) { return a * a; }), axes});
  n.emit(n.map(elementTypeOf(x), {centred, variance},
               [&](Expr a, Expr square) { return a / (sqrt(square) + epsilon); }));
}

} // namespace

OperatorTable getNormalizationOperators() {
  static const Operator table[] = {
      {"BatchNormalization", 5, importBatchNormalization, "epsilon momentum training_mode",
       "Not in training mode."},
      {"GroupNormalization", 3, importGroupNormalization, "epsilon num_groups stash_type"},
      {"InstanceNormalization", 3, importInstanceNormalization, "epsilon"},
      {"LRN", 1, importLrn, "alpha beta bias size"},
      {"LayerNormalization", 3, importLayerNormalization, "axis epsilon stash_type"},
      {"LogSoftmax", 1, importLogSoftmax, "axis"},
      {"LpNormalization", 1, importLpNormalization, "axis p"},
      {"MeanVarianceNormalization", 1, importMeanVarianceNormalization, "axes epsilon"},
      {"RMSNormalization", 2, importRMSNormalization, "axis epsilon stash_type"},
      {"Softmax", 1, importSoftmax, "axis"},
  };
  return table;
}

} // namespace warpsmith::import
