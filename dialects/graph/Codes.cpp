#include "dialects/graph/Codes.h"

#include "dialects/graph/ScalarConstants.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace warpsmith::graph {

double getLargestCode(Type code) {
  if (auto real = dyn_cast<FloatType>(code))
    return APFloat::getLargest(real.getFloatSemantics()).convertToDouble();
  unsigned bits = code.getIntOrFloatBitWidth();
  return double(code.isUnsignedInteger() ? llvm::maxUIntN(bits) : llvm::maxIntN(bits));
}

template <typename Min, typename Max>
static Value clamp(ImplicitLocOpBuilder &builder, Value x, double lowest, double highest) {
  x = Min::create(builder, x, createF32(builder, highest));
  return Max::create(builder, x, createF32(builder, lowest));
}

Value roundToFloatCode(ImplicitLocOpBuilder &builder, Value x, Type code, bool saturates) {
  double largest = getLargestCode(code);
  if (isa<Float4E2M1FNType>(code))
    x = clamp<arith::MinNumFOp, arith::MaxNumFOp>(builder, x, -largest, largest);
  else if (saturates)
    x = clamp<arith::MinimumFOp, arith::MaximumFOp>(builder, x, -largest, largest);
  Value rounded = arith::TruncFOp::create(builder, code, x);
  return arith::ExtFOp::create(builder, x.getType(), rounded);
}

Value roundToPowerOfTwo(ImplicitLocOpBuilder &builder, Value x, PowerRounding rounding,
                        bool saturates) {
  constexpr double smallest = 0x1p-127, largest = 0x1p127;
  constexpr int32_t mantissa = (1 << 23) - 1;
  auto word = [&](int32_t value) { return arith::ConstantIntOp::create(builder, value, 32); };
  auto bitsOf = [&](Value value) -> Value {
    return arith::BitcastOp::create(builder, builder.getI32Type(), value);
  };

  Value size = math::AbsFOp::create(builder, x);
  Value inside = clamp<arith::MinNumFOp, arith::MaxNumFOp>(builder, size, smallest, largest);
  Value bits = bitsOf(inside);
  int32_t carry = rounding == PowerRounding::Up     ? mantissa
                  : rounding == PowerRounding::Down ? 0
                                                    : (mantissa + 1) / 2;
  bits = arith::AddIOp::create(builder, bits, word(carry));
  bits = arith::AndIOp::create(builder, bits, word(~mantissa));
  Value power = arith::BitcastOp::create(builder, x.getType(), bits);

  // Compare bits, since a float comparison would be a decision and round the tensors before it.
  auto areSame = [&](Value a, Value b) -> Value {
    return arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, bitsOf(a), bitsOf(b));
  };
  // The smallest power is subnormal in f32, so it has no exponent of its own.
  Value least = createF32(builder, smallest);
  Value isLeast = areSame(inside, least);
  power = arith::SelectOp::create(builder, isLeast, least,
                                  arith::MaxNumFOp::create(builder, power, least));
  Value isValid =
      saturates ? arith::CmpFOp::create(builder, arith::CmpFPredicate::OEQ, size, size).getResult()
                : areSame(size, inside);
  return arith::SelectOp::create(builder, isValid, power, createF32(builder, NAN));
}

Interleaving::Interleaving(Type code, Type wide)
    : codesPerWord(32 / code.getIntOrFloatBitWidth()),
      valuesPerWord(std::max(32 / wide.getIntOrFloatBitWidth(), 1U)) {}

template <typename Integer, typename Divide>
Integer Interleaving::locate(const Integer &k, Divide divide) const {
  auto digit = [&](int64_t weight, int64_t size) {
    return divide(k, weight) - divide(k, weight * size) * size;
  };
  int64_t steps = codesPerWord / valuesPerWord;
  Integer half = digit(1, valuesPerWord), lane = digit(valuesPerWord, lanes);
  Integer step = digit(valuesPerWord * lanes, steps);
  return divide(k, groupSize()) * groupSize() + lane * codesPerWord + half * steps + step;
}

Dim Interleaving::positionOf(const Dim &k) const { return locate(k, floorDiv); }
int64_t Interleaving::positionOf(int64_t k) const { return locate(k, std::divides()); }

} // namespace warpsmith::graph
