#include "passes/lower/Codes.h"

#include "passes/lower/InlinePtx.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;

namespace warpsmith::lower {

namespace {

/// The fields of a float with a sign bit.
struct Format {
  explicit Format(Type type)
      : bits(type.getIntOrFloatBitWidth()),
        mantissa(cast<FloatType>(type).getFPMantissaWidth() - 1), exponent(bits - 1 - mantissa),
        bias((1 << (exponent - 1)) - 1) {}

  int bits, mantissa, exponent, bias;
};

/// Arithmetic on the bits of 32-bit words, which may wrap.
class Words {
public:
  explicit Words(Builder &builder) : builder(builder) {}

  Value constant(uint32_t bits) const { return Int(builder, int32_t(bits)); }
  template <typename Op>
  Value apply(Value word, uint32_t bits) const {
    return Op::create(builder, word, constant(bits));
  }
  Value mask(Value word, uint32_t bits) const { return apply<arith::AndIOp>(word, bits); }
  Value add(Value word, uint32_t bits) const { return apply<arith::AddIOp>(word, bits); }
  Value either(Value a, Value b) const { return arith::OrIOp::create(builder, a, b); }
  /// To the right if `distance` is negative.
  Value shift(Value word, int distance) const {
    return distance < 0 ? apply<arith::ShRUIOp>(word, -distance)
                        : apply<arith::ShLIOp>(word, distance);
  }
  Value ifBelow(Value word, uint32_t limit, Value then, Value otherwise) const {
    Value isBelow =
        arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, word, constant(limit));
    return arith::SelectOp::create(builder, isBelow, then, otherwise);
  }

protected:
  Builder &builder;
};

/// Fills a word with floats of one type, each made from a code at `offset` in its part of the word.
class Widener : Words {
public:
  Widener(Builder &builder, FloatType wide, Value word, int offset)
      : Words(builder), to(wide), type(to.bits == 16 ? Type(VectorType::get(2, wide)) : wide),
        word(word), offset(offset) {}

  /// The code goes in the low bits of a float whose last place is 1.
  Value ofInteger(int bits) const {
    uint32_t base = uint32_t(to.bias + to.mantissa) << to.mantissa, sign = 1U << (bits - 1);
    auto field = [&](uint32_t kept, uint32_t flipped) {
      return asFloats(ptx::maskAndFlip(builder, shift(word, -offset), each(kept), each(flipped)));
    };
    // bf16's mantissa has no room for a byte's sign bit, but it has the same value in the exponent.
    if (bits > to.mantissa)
      return LLVM::FSubOp::create(builder, field(sign - 1, base), field(sign, base));
    return LLVM::FSubOp::create(builder, field(2 * sign - 1, base | sign), floats(base | sign));
  }

  /// With its fields moved into place, a code is off by the difference of the biases. That holds
  /// for subnormals too.
  Value ofFloat(Type code, bool isFinite) const {
    Format from(code);
    int moved = to.mantissa - from.mantissa;
    Value sign = mask(shift(word, to.bits - from.bits - offset), each(1U << (to.bits - 1)));
    Value size = mask(shift(word, moved - offset), each(((1U << (from.bits - 1)) - 1) << moved));
    if (!isFinite && from.bits == 8 && from.exponent < to.exponent) {
      // Exactly the codes that are not finite carry out of their exponent.
      uint32_t unit = 1U << (isa<Float8E5M2Type>(code) ? to.mantissa : moved);
      Value carry = mask(add(size, each(unit)), each(1U << (to.mantissa + from.exponent)));
      size = either(size, apply<arith::MulIOp>(carry, (1U << (to.exponent - from.exponent)) - 1));
    }
    Value small = asFloats(either(sign, size));
    if (to.bias == from.bias)
      return small;
    return LLVM::FMulOp::create(builder, small,
                                floats(uint32_t(2 * to.bias - from.bias) << to.mantissa));
  }

private:
  uint32_t each(uint32_t bits) const { return to.bits == 16 ? bits * 0x10001 : bits; }
  Value asFloats(Value bits) const { return LLVM::BitcastOp::create(builder, type, bits); }
  Value floats(uint32_t bits) const { return asFloats(constant(each(bits))); }

  Format to;
  Type type;
  Value word;
  int offset;
};

constexpr int f32Mantissa = 23, f32Bias = 127;
constexpr uint32_t f32Infinity = 0x7F800000, f32Nan = 0x7FFFFFFF, halfOfF32Unit = 1U << 22;
constexpr uint32_t scaleNan = 0xFF;

} // namespace

Value widenCodes(Builder &builder, Value word, int position, Type code, FloatType wide,
                 bool areFinite) {
  int bits = code.getIntOrFloatBitWidth();
  Widener widener(builder, wide, word, position * bits);
  return code.isInteger() ? widener.ofInteger(bits) : widener.ofFloat(code, areFinite);
}

Value flipByScale(Builder &builder, Value codes, Value low, Value high, Value selector) {
  Words words(builder);
  Value signs = LLVM::CallIntrinsicOp::create(builder, builder.getI32Type(),
                                              builder.getStringAttr("llvm.nvvm.prmt"),
                                              ValueRange{low, high, selector})
                    .getResult(0);
  return arith::XOrIOp::create(builder, codes, words.mask(signs, 0x88888888));
}

static Value convert(Builder &builder, Value x, Type to) {
  if (x.getType() == to)
    return x;
  if (x.getType().getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth())
    return arith::ExtFOp::create(builder, to, x);
  return arith::TruncFOp::create(builder, to, x);
}

Value extendCode(Builder &builder, Value bits, Type code, Type to) {
  Value word = arith::ExtUIOp::create(builder, builder.getI32Type(), bits);
  FloatType f32 = builder.getF32Type();
  if (!isa<Float8E8M0FNUType>(code))
    return convert(builder, widenCodes(builder, word, 0, code, f32, /*areFinite=*/false), to);
  // A bare exponent. The lowest is subnormal in f32.
  Words words(builder);
  Value power = words.apply<arith::MaxUIOp>(words.shift(word, f32Mantissa), halfOfF32Unit);
  power = words.ifBelow(word, scaleNan, power, words.constant(f32Nan));
  return convert(builder, arith::BitcastOp::create(builder, f32, power), to);
}

static Value roundToScale(const Words &words, Value bits) {
  Value nearest = words.shift(words.add(bits, halfOfF32Unit), -f32Mantissa);
  nearest = words.ifBelow(bits, 3 * halfOfF32Unit / 2, words.constant(0), nearest);
  return words.ifBelow(bits, f32Infinity, nearest, words.constant(scaleNan));
}

static Value roundInSoftware(Builder &builder, Value bits, Type code) {
  Words words(builder);
  Format to(code);
  int dropped = f32Mantissa - to.mantissa;
  auto power = [](int exponent) { return uint32_t(f32Bias + exponent) << f32Mantissa; };
  auto asFloat = [&](Value word) {
    return arith::BitcastOp::create(builder, builder.getF32Type(), word);
  };
  Value size = words.mask(bits, f32Nan);

  // Adding a float whose last place is the code's smallest step does the rounding.
  uint32_t base = power(1 - to.bias + dropped);
  Value sum = arith::AddFOp::create(builder, asFloat(size), asFloat(words.constant(base)));
  Value subnormal = words.add(arith::BitcastOp::create(builder, bits.getType(), sum), -base);

  Value isOdd = words.mask(words.shift(size, -dropped), 1);
  Value biased = words.add(size, (1U << (dropped - 1)) - 1 - power(-to.bias));
  Value normal = words.shift(arith::AddIOp::create(builder, biased, isOdd), -dropped);

  uint32_t allOnes = (1U << (to.bits - 1)) - 1;
  uint32_t tooLarge = isa<Float8E5M2Type>(code) ? allOnes >> to.mantissa << to.mantissa : allOnes;
  Value rounded = words.ifBelow(size, power(1 - to.bias), subnormal,
                                words.apply<arith::MinUIOp>(normal, tooLarge));
  rounded = words.ifBelow(size, f32Infinity + 1, rounded, words.constant(allOnes));
  return words.either(rounded, words.mask(words.shift(bits, to.bits - 32), allOnes + 1));
}

/// Whether `x` is clamped to the code's range, so that a saturating conversion changes nothing.
static bool isClamped(Value x, FloatType code) {
  double largest = APFloat::getLargest(code.getFloatSemantics()).convertToDouble();
  auto isBound = [&](Value value) {
    APFloat bound(0.0F);
    return matchPattern(value, m_ConstantFloat(&bound)) &&
           std::abs(bound.convertToDouble()) <= largest;
  };
  auto above = x.getDefiningOp<arith::MaximumFOp>();
  auto below = above ? above.getLhs().getDefiningOp<arith::MinimumFOp>() : nullptr;
  return below && isBound(above.getRhs()) && isBound(below.getRhs());
}

static StringRef findInstruction(const Target &target, arith::TruncFOp op) {
  auto code = cast<FloatType>(op.getType());
  if (isa<Float4E2M1FNType>(code))
    return target.has(Feature::Fp4Convert) ? "llvm.nvvm.ff.to.e2m1x2.rn.satfinite" : "";
  if (!target.has(Feature::Fp8Convert) || !isClamped(op.getIn(), code))
    return "";
  return isa<Float8E5M2Type>(code) ? "llvm.nvvm.ff.to.e5m2x2.rn" : "llvm.nvvm.ff.to.e4m3x2.rn";
}

Value truncateToCode(Builder &builder, const Target &target, arith::TruncFOp op, Value x) {
  Type code = op.getType();
  x = convert(builder, x, builder.getF32Type());
  Value bits = arith::BitcastOp::create(builder, builder.getI32Type(), x), rounded;
  if (isa<Float8E8M0FNUType>(code))
    rounded = roundToScale(Words(builder), bits);
  else if (StringRef instruction = findInstruction(target, op); !instruction.empty())
    rounded = LLVM::CallIntrinsicOp::create(builder, builder.getI16Type(),
                                            builder.getStringAttr(instruction), ValueRange{x, x})
                  .getResult(0);
  else
    rounded = roundInSoftware(builder, bits, code);
  return arith::TruncIOp::create(builder, heldAs(code), rounded);
}

} // namespace warpsmith::lower
