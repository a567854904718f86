// Random numbers. Each is a hash of the run's seed, its node and its position, so it fuses like
// any other pointwise work and is the same wherever it is computed.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"

#include <numbers>

using namespace mlir;

namespace warpsmith::import {
namespace {

/// 64 random bits for each element. `part` tells apart the draws of one node.
Value drawBits(Node &n, ArrayRef<Dim> shape, Value key, int part = 0) {
  Value positions = n.reshape(n.iota(product(shape), 0), shape);
  return n.scramble(
      n.map({positions, key}, [&](Expr at, Expr start) { return start + 2 * at + part; }));
}

/// Nodes with equal `seed` attributes draw equal numbers, and all others differ.
Value getKey(Node &n) {
  if (!n.has("seed"))
    return n.getRandomKey(std::nullopt);
  return n.getRandomKey(std::bit_cast<uint32_t>(float(n.get<double>("seed"))));
}

/// In [0, 1), with as many bits as `type` holds exactly, so that no rounding can reach 1.
Value drawFractions(Node &n, ArrayRef<Dim> shape, Type type, Value key, int part = 0) {
  int bits = cast<FloatType>(type).getFPMantissaWidth();
  Type wide = graph::getComputeType(type);
  return n.map(wide, {drawBits(n, shape, key, part)}, [&](Expr word) {
    return word.apply<arith::ShRUIOp>(64 - bits).cast(wide) * std::ldexp(1.0, -bits);
  });
}

/// The shape and type of the result, from the input if there is one and else from attributes.
graph::TensorType getResultType(Node &n, bool isLike) {
  Dims shape =
      isLike ? Dims(shapeOf(n.input(0))) : graph::toDims(n.get<std::vector<int64_t>>("shape"));
  Type type = n.has("dtype") ? n.getElementType(n.get<int64_t>("dtype"))
              : isLike       ? elementTypeOf(n.input(0))
                             : n.f32();
  if (!isa<FloatType>(type) || graph::isCode(type))
    n.fail("it draws floats of 16 bits or more, not {}", nameOf(type));
  return n.getType(shape, type);
}

template <bool IsLike>
void importUniform(Node &n) {
  graph::TensorType type = getResultType(n, IsLike);
  double low = n.real("low", 0), high = n.real("high", 1);
  n.emit(n.map(type.getElementType(),
               {drawFractions(n, type.getShape(), type.getElementType(), getKey(n))},
               [&](Expr u) { return low + (high - low) * u; }));
}

/// The transform of Box and Muller.
template <bool IsLike>
void importNormal(Node &n) {
  graph::TensorType type = getResultType(n, IsLike);
  double mean = n.real("mean", 0), scale = n.real("scale", 1);
  Value key = getKey(n);
  auto draw = [&](int part) {
    return drawFractions(n, type.getShape(), type.getComputeType(), key, part);
  };
  n.emit(n.map(type.getElementType(), {draw(0), draw(1)}, [&](Expr u, Expr v) {
    return mean +
           scale * sqrt(-2 * log(1 - u)) * (std::numbers::pi * (2 * v - 1)).apply<math::CosOp>();
  }));
}

void importBernoulli(Node &n) {
  Value p = n.input(0, Floats);
  Type type = n.has("dtype") ? n.getElementType(n.get<int64_t>("dtype")) : elementTypeOf(p);
  n.emit(n.map(type, {drawFractions(n, shapeOf(p), wideTypeOf(p), getKey(n)), p},
               [&](Expr u, Expr chance) { return (u < chance).cast(type); }));
}

/// The class whose logit is greatest after Gumbel noise is added.
void importMultinomial(Node &n) {
  Value logits = n.input(0, Floats, 2, 2);
  Type type = n.getElementType(n.integer("dtype", 6));
  if (type != n.i32() && type != n.i64())
    n.fail("it draws i32 or i64, not {}", nameOf(type));
  logits = n.repeat(logits, 1, n.count("sample_size", 1));
  Value noisy = n.map({drawFractions(n, shapeOf(logits), wideTypeOf(logits), getKey(n)), logits},
                      [](Expr u, Expr logit) { return logit - log(-log(maximum(u, 0x1p-64))); });
  n.emit(n.cast(n.apply("ArgMax", noisy, {{"axis", 2}, {"keepdims", 0}}), type));
}

} // namespace

OperatorTable getRandomOperators() {
  static const Operator table[] = {
      {"Bernoulli", 1, importBernoulli, "dtype seed"},
      {"Multinomial", 1, importMultinomial, "dtype sample_size seed"},
      {"RandomNormal", 0, importNormal<false>, "dtype mean scale seed shape"},
      {"RandomNormalLike", 1, importNormal<true>, "dtype mean scale seed"},
      {"RandomUniform", 0, importUniform<false>, "dtype high low seed shape"},
      {"RandomUniformLike", 1, importUniform<true>, "dtype high low seed"},
  };
  return table;
}

} // namespace warpsmith::import
