// The operators on 8-bit codes that onnxruntime's quantiser writes in its QOperator and dynamic
// forms. Their products multiply codes less zero points, which `--graph-multiply-integers` splits.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"
#include "compiler/import/operators/Quantization.h"
#include "compiler/import/operators/Windows.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

constexpr StringRef convolutionAttributes = "auto_pad dilations group kernel_shape pads strides";
constexpr StringRef poolAttributes =
    "auto_pad ceil_mode count_include_pad kernel_shape pads strides";

/// A tensor of codes with its parameters, which broadcast to it and may be null.
struct Codes {
  Value values, scales, zeros;
};

/// The place of an input that an operator does not have.
constexpr size_t none = SIZE_MAX;

/// The inputs at these places. A vector of parameters runs along `axis`.
Codes getCodes(Node &n, size_t values, size_t scales, size_t zeros, int64_t axis = -1) {
  Value x = n.input(values, Integers);
  if (!elementTypeOf(x).isInteger(8))
    n.fail("input {} must hold 8-bit integers, not {}", values, nameOf(elementTypeOf(x)));
  auto place = [&](Value parameter) {
    if (graph::typeOf(parameter).getNumElements() == 1)
      return n.reshape(parameter, {});
    if (rankOf(parameter) == 1)
      parameter = n.padRank(parameter, rankOf(x) - n.checkAxis(axis, rankOf(x)));
    if (rankOf(parameter) > rankOf(x))
      n.fail("a scale or zero point must not have more axes than its codes");
    Dims shape(shapeOf(x).take_back(rankOf(parameter)));
    for (auto [wanted, extent] : llvm::zip(shape, shapeOf(parameter)))
      wanted = extent == 1 ? 1 : wanted;
    return n.conform(parameter, shape, "scales and zero points must broadcast to their codes");
  };
  return {x, scales == none ? Value() : place(n.cast(n.input(scales, Floats), n.f32())),
          n.hasInput(zeros) ? place(n.inputLike(zeros, x)) : Value()};
}

/// The codes less their zero points.
Value centre(Node &n, const Codes &x, Type type) {
  Type compute = graph::getComputeType(type);
  if (!x.zeros)
    return n.map(type, {x.values}, [&](Expr code) { return code.cast(compute); });
  return n.map(type, {x.values, x.zeros},
               [&](Expr code, Expr zero) { return code.cast(compute) - zero.cast(compute); });
}

/// The sums of the product, as `i32` or `f32`. Either type of 16 bits holds its factors exactly.
Value multiplyCodes(Node &n, const Codes &a, const Codes &b, Type sums) {
  if (rankOf(a.values) == 0 || rankOf(b.values) == 0)
    n.fail("a factor must have at least one axis");
  Type factors = sums.isF32() ? n.f16() : IntegerType::get(sums.getContext(), 16);
  return n.matmul(centre(n, a, factors), centre(n, b, factors), sums);
}

/// The scale of the sums of a product, which needs scales that do not vary along its depth.
Value multiplyScales(Node &n, const Codes &a, const Codes &b) {
  bool variesInA = rankOf(a.scales) > 0 && shapeOf(a.scales).back() != 1;
  bool variesInB = rankOf(b.scales) > 1 && shapeOf(b.scales).drop_back().back() != 1;
  bool hasVector = rankOf(a.values) < 2 || rankOf(b.values) < 2;
  bool areForColumns =
      rankOf(a.scales) == 0 && rankOf(b.scales) < std::min<int64_t>(rankOf(b.values), 2);
  if (variesInA || variesInB || (hasVector && !areForColumns))
    n.fail("the scales must be for a whole factor, or for the rows and columns of matrices");
  return n.map({a.scales, b.scales}, std::multiplies());
}

void importMatMulInteger(Node &n) {
  Codes a = getCodes(n, 0, none, 2, -2), b = getCodes(n, 1, none, 3);
  n.emit(multiplyCodes(n, a, b, n.i32()));
}

void importConvInteger(Node &n) {
  int64_t rank = rankOf(n.input(0, Integers, 3));
  ArrayRef<Dim> filter = shapeOf(n.input(1, Integers, rank, rank)).drop_front();
  Codes x = getCodes(n, 0, none, 2, 1), w = getCodes(n, 1, none, 3, 0);
  // Depthwise kernels sum in f32, which is exact up to 2^24.
  bool sumsFloats = filter[0] == 1 && n.provablyAtMost(product(filter), (1 << 24) / (255 * 255));
  Type type = sumsFloats ? n.f32() : IntegerType::get(n.i32().getContext(), 16);
  Value sums = convolve(n, centre(n, x, type), centre(n, w, type));
  n.emit(n.moveAxis(n.cast(sums, n.i32()), rank - 1, 1));
}

/// Sums of the given scale as the codes whose scale and zero point are the inputs from `place`.
Value requantize(Node &n, Value sums, Value scale, size_t place) {
  Value zero = n.reshape(getCodes(n, place + 1, none, none).values, {});
  Value factor = n.map({scale, n.cast(n.scalarInput(place, Floats), n.f32())}, std::divides());
  return n.map(elementTypeOf(zero), {sums, factor, zero}, [&](Expr sum, Expr by, Expr offset) {
    return roundToIntegerCode(sum * by, offset, elementTypeOf(zero));
  });
}

void importQLinearMatMul(Node &n) {
  Codes a = getCodes(n, 0, 1, 2, -2), b = getCodes(n, 3, 4, 5);
  Value sums = multiplyCodes(n, a, b, n.f32());
  n.emit(requantize(n, sums, multiplyScales(n, a, b), 6));
}

void importQLinearConv(Node &n) {
  Codes x = getCodes(n, 0, none, 2, 1), w = getCodes(n, 3, 4, 5, 0);
  Value bias = n.hasInput(8) ? n.cast(n.input(8, Indices), n.f32()) : Value();
  Value sums = n.apply("Conv", {centre(n, x, n.f32()), centre(n, w, n.f32()), bias},
                       n.pick(convolutionAttributes));
  Value filterScales = rankOf(w.scales) ? n.squeeze(w.scales, rankOf(w.scales) - 1) : w.scales;
  Value scale = n.map({filterScales, n.cast(n.scalarInput(1, Floats), n.f32())}, std::multiplies());
  n.emit(requantize(n, sums, scale, 6));
}

void importQGemm(Node &n) {
  Codes a = getCodes(n, 0, 1, 2), b = getCodes(n, 3, 4, 5, n.flag("transB") ? 0 : 1);
  if (rankOf(a.values) != 2 || rankOf(b.values) != 2)
    n.fail("the factors must be matrices");
  for (auto [factor, attribute] : {std::pair(&a, "transA"), std::pair(&b, "transB")})
    for (Value *part : {&factor->values, &factor->scales, &factor->zeros})
      if (n.flag(attribute) && *part && rankOf(*part) == 2)
        *part = n.transpose(*part, {1, 0});
  Value sums = multiplyCodes(n, a, b, n.f32());
  if (n.hasInput(6))
    sums = n.map({sums, n.broadcast(n.cast(n.input(6, Indices), n.f32()), shapeOf(sums))},
                 std::plus());
  Value scale =
      n.map({multiplyScales(n, a, b), n.fill({}, n.f32(), n.real("alpha", 1))}, std::multiplies());
  n.emit(n.hasInput(7) ? requantize(n, sums, scale, 7) : n.map({sums, scale}, std::multiplies()));
}

void importMatMulIntegerToFloat(Node &n) {
  Codes a = getCodes(n, 0, 2, 4, -2), b = getCodes(n, 1, 3, 5);
  Value sums = multiplyCodes(n, a, b, n.f32()), scale = n.input(2);
  Value y = n.map({sums, multiplyScales(n, a, b)}, std::multiplies());
  if (n.hasInput(6))
    y = n.map({y, n.broadcast(n.store(n.inputLike(6, scale), n.f32()), shapeOf(y))}, std::plus());
  n.emit(n.store(y, elementTypeOf(scale)));
}

void importDynamicQuantizeMatMul(Node &n) {
  SmallVector<Value> a = n.applyAll("DynamicQuantizeLinear", n.input(0, Floats));
  n.emit(n.apply("com.microsoft.MatMulIntegerToFloat", {a[0], n.input(1), a[1], n.input(2), a[2],
                                                        n.optionalInput(3), n.optionalInput(4)}));
}

/// The input at `place`, whose scale and zero point follow it.
Value dequantize(Node &n, size_t place) {
  return n.apply("DequantizeLinear",
                 {n.input(place), n.scalarInput(place + 1), n.optionalInput(place + 2)});
}

/// The zero point after the scale at `place`, or else 0 in the type of the input at `like`.
Value getZero(Node &n, size_t place, size_t like = 0) {
  return n.hasInput(place + 1) ? n.scalarInput(place + 1)
                               : n.fill({}, elementTypeOf(n.input(like)), 0);
}

/// Emits `y` with the scale at `place` and its zero point.
void emitQuantized(Node &n, Value y, size_t place, size_t like = 0) {
  Value zero = getZero(n, place, like);
  n.emit(n.apply("QuantizeLinear", {y, n.scalarInput(place), zero}));
}

void emitUnary(Node &n, StringRef op, StringRef attributes = "") {
  emitQuantized(n, n.apply(op, dequantize(n, 0), n.pick(attributes)), 3);
}

/// Rounds in the order in which onnxruntime does. That matters where every sum is halfway between
/// two codes, as in GELU's `1 + erf`, which adds 127.5 steps.
void importQLinearAdd(Node &n) {
  Value a = getCodes(n, 0, none, none).values, b = n.inputLike(3, a);
  auto scale = [&](size_t place) { return n.cast(n.scalarInput(place, Floats), n.f32()); };
  auto zero = [&](size_t place) {
    Value given = getZero(n, place);
    n.requireSameType(a, given);
    return n.cast(given, n.f32());
  };
  auto addScaled = [&](Expr code, Expr ratio, Expr sum) {
    return code.cast(n.f32()) * ratio + sum;
  };
  Value ratioOfA = n.map({scale(1), scale(6)}, std::divides());
  Value ratioOfB = n.map({scale(4), scale(6)}, std::divides());
  Value shift =
      n.map({zero(6), zero(1), ratioOfA, zero(4), ratioOfB},
            [](Expr own, Expr x, Expr p, Expr y, Expr q) { return own - (x * p + y * q); });
  n.emit(n.map({a, ratioOfA, b, ratioOfB, shift}, [&](Expr x, Expr p, Expr y, Expr q, Expr rest) {
    return roundToIntegerCode(addScaled(x, p, addScaled(y, q, rest)), p.like(0), elementTypeOf(a));
  }));
}

void importQLinearMul(Node &n) {
  emitQuantized(n, n.apply("Mul", {dequantize(n, 0), dequantize(n, 3)}), 6);
}

void emitPool(Node &n, StringRef op) {
  int64_t channels = n.flag("channels_last") ? rankOf(n.input(0, Integers, 3)) - 1 : 1;
  Value x = dequantize(n, 0);
  if (rankOf(x) < 3)
    n.fail("input 0 must have at least 3 axes");
  emitQuantized(
      n, n.moveAxis(n.apply(op, n.moveAxis(x, channels, 1), n.pick(poolAttributes)), 1, channels),
      3);
}

void importQLinearSoftmax(Node &n) {
  Value x = dequantize(n, 0);
  int64_t axis = n.axisOf(x, -1);
  Value rows = n.get<int64_t>("opset") < 13 ? n.mergeAxes(x, axis, rankOf(x)) : x;
  emitQuantized(n, n.reshape(n.softmax(rows, axis, elementTypeOf(x)), shapeOf(x)), 3);
}

void importQLinearConcat(Node &n) {
  SmallVector<Value> parts;
  for (size_t place = 2; place < n.inputCount(); place += 3)
    parts.push_back(dequantize(n, place));
  emitQuantized(n, n.apply("Concat", parts, n.pick("axis")), 0, 2);
}

void importQLinearWhere(Node &n) {
  emitQuantized(n, n.apply("Where", {n.input(0), dequantize(n, 1), dequantize(n, 4)}), 7, 1);
}

/// The five tables from input 2 have their scales from input 8, and their zero points from 13.
void importQEmbedLayerNormalization(Node &n) {
  SmallVector<Value> inputs{n.input(0), n.optionalInput(1)};
  for (size_t place = 2; place < 7; ++place)
    inputs.push_back(n.hasInput(place)
                         ? n.apply("DequantizeLinear", {n.input(place), n.scalarInput(place + 6),
                                                        n.optionalInput(place + 11)})
                         : Value());
  inputs.push_back(n.optionalInput(7));
  for (Value output :
       n.applyAll("com.microsoft.EmbedLayerNormalization", inputs, n.pick("epsilon")))
    n.emit(output);
}

} // namespace

OperatorTable getInt8Operators() {
  static const Operator table[] = {
      {"ConvInteger", 4, importConvInteger, convolutionAttributes},
      {"MatMulInteger", 4, importMatMulInteger},
      {"QLinearConv", 9, importQLinearConv, convolutionAttributes},
      {"QLinearMatMul", 8, importQLinearMatMul},
      {"com.microsoft.DynamicQuantizeMatMul", 5, importDynamicQuantizeMatMul},
      {"com.microsoft.MatMulIntegerToFloat", 7, importMatMulIntegerToFloat},
      {"com.microsoft.QEmbedLayerNormalization", 18, importQEmbedLayerNormalization, "epsilon"},
      {"com.microsoft.QGemm", 9, importQGemm, "alpha transA transB"},
      {"com.microsoft.QLinearAdd", 8, importQLinearAdd},
      {"com.microsoft.QLinearAveragePool", 5, [](Node &n) { emitPool(n, "AveragePool"); },
       "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
      {"com.microsoft.QLinearConcat", anyNumber, importQLinearConcat, "axis"},
      {"com.microsoft.QLinearGlobalAveragePool", 5,
       [](Node &n) { emitPool(n, "GlobalAveragePool"); }, "channels_last"},
      {"com.microsoft.QLinearLeakyRelu", 5, [](Node &n) { emitUnary(n, "LeakyRelu", "alpha"); },
       "alpha"},
      {"com.microsoft.QLinearMul", 8, importQLinearMul},
      {"com.microsoft.QLinearSigmoid", 5, [](Node &n) { emitUnary(n, "Sigmoid"); }},
      {"com.microsoft.QLinearSoftmax", 5, importQLinearSoftmax, "axis opset"},
      {"com.microsoft.QLinearWhere", 9, importQLinearWhere},
  };
  return table;
}

} // namespace warpsmith::import
