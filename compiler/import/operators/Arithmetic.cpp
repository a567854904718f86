// Elementwise arithmetic.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"

#include <cmath>

using namespace mlir;

namespace warpsmith::import {
namespace {

template <typename Op>
void importMath(Node &n) {
  n.emit(n.map({n.input(0, Floats)}, [](Expr x) { return x.apply<Op>(); }));
}

/// Combines the inputs from left to right.
template <typename Formula>
Value combineInputs(Node &n, size_t count, Formula formula) {
  Value result = n.input(0, Numbers);
  for (size_t i = 1; i < count; ++i)
    result = n.map({result, n.inputLike(i, result)}, formula);
  return result;
}

template <auto Formula>
void importVariadic(Node &n) {
  n.emit(combineInputs(n, n.inputCount(), Formula));
}

void importMean(Node &n) {
  auto count = static_cast<double>(n.inputCount());
  n.emit(n.map({combineInputs(n, n.inputCount(), std::plus())}, [&](Expr x) { return x / count; }));
}

template <typename Formula>
void emitDivision(Node &n, Formula formula) {
  Value result = combineInputs(n, 2, formula);
  n.checkDivisor(result, n.input(0), n.input(1));
  n.emit(result);
}

void importMod(Node &n) {
  bool likeC = n.flag("fmod") || elementTypeOf(n.input(0)).isUnsignedInteger();
  emitDivision(n, [&](Expr a, Expr b) {
    Expr rest = a % b;
    if (likeC)
      return rest;
    Expr floored = select(~equal(rest, 0) & ((rest < 0) ^ (b < 0)), rest + b, rest);
    // A zero has the divisor's sign too.
    return a.isFloat() ? floored.apply<math::CopySignOp>(b) : floored;
  });
}

/// By squaring, since a double would lose the low bits. Only 1 and -1 survive a negative
/// power, or one that would overflow any other base.
Expr raiseInteger(Expr base, Expr exponent) {
  constexpr int exponentBits = 6;
  Expr result = base.like(1), square = base;
  for (int bit = 0; bit < exponentBits; ++bit) {
    result = select(equal(exponent & (1 << bit), 0), result, result * square);
    square = square * square;
  }
  Expr isOutOfRange = (exponent < 0) | (exponent >= 1 << exponentBits);
  return select(isOutOfRange & ~equal(abs(base), 1), 0, result);
}

/// A large odd exponent turns even when it is rounded to `real`, which would lose the base's sign.
Expr raiseReal(Expr base, Expr exponent, FloatType real, bool roundsExponent) {
  Expr x = base.cast(real), y = exponent.cast(real);
  Expr power = x.apply<math::PowFOp>(y);
  if (!roundsExponent)
    return power;
  double firstGap = std::ldexp(1, static_cast<int>(real.getFPMantissaWidth()));
  Expr turnedEven = equal(abs(exponent % 2), 1) & (abs(y) >= firstGap);
  return select(turnedEven, power.apply<math::CopySignOp>(x), power);
}

void importPow(Node &n) {
  Value base = n.input(0, Numbers), exponent = n.input(1, Numbers);
  Type type = elementTypeOf(base), exponentType = elementTypeOf(exponent);
  bool floatBase = isa<FloatType>(type), floatExponent = isa<FloatType>(exponentType);
  if (!floatBase && !floatExponent)
    return n.emit(n.map({base, exponent}, raiseInteger));
  auto real = floatBase ? cast<FloatType>(graph::getComputeType(type))
                        : Float64Type::get(type.getContext());
  unsigned exactBits = floatExponent ? real.getWidth() : real.getFPMantissaWidth();
  bool roundsExponent = exponentType.getIntOrFloatBitWidth() > exactBits;
  n.emit(n.map({base, exponent}, [&](Expr x, Expr y) {
    Expr power = raiseReal(x, y, real, roundsExponent);
    return floatBase ? power : power.cast(type);
  }));
}

void importClip(Node &n) {
  Value x = n.input(0, Numbers);
  if (n.hasInput(1))
    x = n.map({x, n.inputLike(1, x)}, [](Expr a, Expr low) { return maximum(a, low); });
  if (n.hasInput(2))
    x = n.map({x, n.inputLike(2, x)}, [](Expr a, Expr high) { return minimum(a, high); });
  n.emit(x);
}

Expr sign(Expr x) { return select(x > 0, 1, select(x < 0, -1, x)); }

} // namespace

OperatorTable getArithmeticOperators() {
  static const Operator table[] = {
      {"Abs", 1, importUnary<[](Expr x) { return abs(x); }>},
      {"Acos", 1, importMath<math::AcosOp>},
      {"Acosh", 1, importMath<math::AcoshOp>},
      {"Add", 2, importBinary<std::plus<>{}>},
      {"Asin", 1, importMath<math::AsinOp>},
      {"Asinh", 1, importMath<math::AsinhOp>},
      {"Atan", 1, importMath<math::AtanOp>},
      {"Atanh", 1, importMath<math::AtanhOp>},
      {"Ceil", 1, importMath<math::CeilOp>},
      {"Clip", 3, importClip},
      {"Cos", 1, importMath<math::CosOp>},
      {"Cosh", 1, importMath<math::CoshOp>},
      {"Div", 2, [](Node &n) { emitDivision(n, std::divides()); }},
      {"Erf", 1, importMath<math::ErfOp>},
      {"Exp", 1, importMath<math::ExpOp>},
      {"Expm1", 1, importMath<math::ExpM1Op>},
      {"Floor", 1, importMath<math::FloorOp>},
      {"Log", 1, importMath<math::LogOp>},
      {"Log1p", 1, importMath<math::Log1pOp>},
      {"Max", anyNumber, importVariadic<[](Expr a, Expr b) { return maximum(a, b); }>},
      {"Mean", anyNumber, importMean},
      {"Min", anyNumber, importVariadic<[](Expr a, Expr b) { return minimum(a, b); }>},
      {"Mod", 2, importMod, "fmod"},
      {"Mul", 2, importBinary<std::multiplies<>{}>},
      {"Neg", 1, importUnary<std::negate<>{}>},
      {"Pow", 2, importPow},
      {"Reciprocal", 1, importUnary<[](Expr x) { return 1 / x; }, Floats>},
      {"Round", 1, importMath<math::RoundEvenOp>},
      {"Sign", 1, importUnary<sign>},
      {"Sin", 1, importMath<math::SinOp>},
      {"Sinh", 1, importMath<math::SinhOp>},
      {"Sqrt", 1, importMath<math::SqrtOp>},
      {"Sub", 2, importBinary<std::minus<>{}>},
      {"Sum", anyNumber, importVariadic<std::plus<>{}>},
      {"Tan", 1, importMath<math::TanOp>},
      {"Tanh", 1, importMath<math::TanhOp>},
  };
  return table;
}

} // namespace warpsmith::import
