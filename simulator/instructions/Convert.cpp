// cvt, between all integer and floating-point types.

#include "simulator/instructions/Families.h"
#include "simulator/instructions/Values.h"

#include <cmath>
#include <utility>

namespace warpsmith::sim {

namespace {

template <typename T>
uint64_t toDoubleWord(T value) {
  return value;
}

/// The limits of an integer type.
int64_t lowest(Type type) { return isSigned(type) ? INT64_MIN >> (64 - bitsOf(type)) : 0; }
uint64_t highest(Type type) { return UINT64_MAX >> (64 - bitsOf(type) + isSigned(type)); }

template <typename T>
uint64_t clampInteger(T value, int64_t low, uint64_t high) {
  if (std::cmp_less(value, low))
    return low;
  return std::cmp_greater(value, high) ? high : value;
}

template <typename T>
uint64_t clampFloat(T value, int64_t low, uint64_t high) {
  // Where either side has 64 bits, NaN becomes the top bit alone.
  if (std::isnan(value))
    return sizeof(T) == 8 || high >> 32 ? std::bit_floor(high - low) : 0;
  if (value >= T(high))
    return high;
  if (value <= T(low))
    return low;
  return value < 0 ? int64_t(value) : uint64_t(value);
}

// clang-format off
template <typename T> T roundToIntegral(T value) { return std::nearbyint(value); }
template <typename T> float toFloat(T value) { return value; }
template <typename T> double toDouble(T value) { return value; }
// clang-format on

/// Rounds an inexact integer to odd, so that rounding it again to 16 bits gives the right answer.
template <typename T>
double toDoubleSticky(T value) {
  bool isHuge =
      std::cmp_greater(value, int64_t{1} << 53) || std::cmp_less(value, -(int64_t{1} << 53));
  return isHuge && value & 0x7FF ? (value & ~T{0x7FF}) | 0x800 : value;
}

uint32_t roundTiesAwayToTf32(uint32_t bits) {
  bool isFinite = (bits & 0x7F800000) != 0x7F800000;
  return isFinite ? (bits + 0x1000) & ~0x1FFFu : bits;
}

/// An integer's register may be wider than its type, and then receives it extended.
void assignInteger(Decoder &d, Slot value, Width width, Type type) {
  if (width == Width::DoubleWord && bitsOf(type) < 64)
    value = d.compute(cast<uint32_t, uint64_t>, {value});
  if (bitsOf(type) < 64)
    value = extend(d, value, type);
  bool isWide = d.widthOfOperand(d.operand(0), type) == Width::DoubleWord;
  if (isWide && bitsOf(type) < 64)
    value = d.compute(FOR_INTEGER(type, toDoubleWord), {value});
  d.assign(0, value, isWide ? Type::B64 : type);
}

void assignClamped(Decoder &d, Operation clamping, Slot value, Type type) {
  Slot low = d.builder.constant(lowest(type), Width::DoubleWord);
  Slot high = d.builder.constant(highest(type), Width::DoubleWord);
  assignInteger(d, d.compute(clamping, {value, low, high}), Width::DoubleWord, type);
}

void integerToInteger(Decoder &d, Type to, Type from) {
  Slot value = integerSource(d, 1, from);
  if (d.take("sat"))
    return assignClamped(d, FOR_INTEGER(from, clampInteger), value, to);
  if (bitsOf(to) == 64 && bitsOf(from) < 64)
    return d.assign(0, d.compute(FOR_INTEGER(from, toDoubleWord), {value}), to);
  assignInteger(d, value, widthOf(from), to);
}

void integerToFloat(Decoder &d, Type to, Type from) {
  Rounding rounding = d.takeRounding().value_or(Rounding::Nearest);
  Slot value = integerSource(d, 1, from);
  Type wide = to == Type::F32 ? to : Type::F64;
  if (narrowFormat(to))
    value = d.compute(FOR_INTEGER(from, toDoubleSticky), {value});
  else
    value = d.compute(to == Type::F32 ? FOR_INTEGER(from, toFloat) : FOR_INTEGER(from, toDouble),
                      {value}, rounding);
  // Hosts convert unsigned integers by a subtraction, which gives -0 when rounding down.
  if (rounding == Rounding::Down && !isSigned(from))
    value = clamp(d, value, wide, /*saturate=*/false, /*relu=*/true);
  d.take("ftz");
  value = clamp(d, value, wide, d.take("sat"), /*relu=*/false);
  d.assign(0, narrow(d, value, wide, to, rounding), to);
}

void floatToInteger(Decoder &d, Type to, Type from) {
  std::optional<Rounding> rounding = d.takeRounding("i");
  if (!rounding || isPacked(from))
    d.unknown();
  d.take("sat");
  Slot value = d.source(1, from);
  value = widen(d, d.take("ftz") ? flushSubnormal(d, value, from) : value, from);
  // Clamping truncates.
  if (rounding != Rounding::Zero)
    value = d.compute(FOR_FLOAT(from, roundToIntegral), {value}, *rounding);
  assignClamped(d, FOR_FLOAT(from, clampFloat), value, to);
}

void floatToFloat(Decoder &d, Type to, Type from) {
  Type toElement = elementOf(to), fromElement = elementOf(from);
  for (Type element : {toElement, fromElement})
    if (bitsOf(element) <= 8)
      d.require(element == Type::E2M1 ? Feature::Fp4Convert : Feature::Fp8Convert);
  if (to == Type::TF32 && d.take("rna"))
    return d.assign(0, d.compute(lanewise<roundTiesAwayToTf32>, {d.source(1, from)}), to);

  std::optional<Rounding> toIntegral = d.takeRounding("i");
  Rounding rounding = d.takeRounding().value_or(Rounding::Nearest);
  bool flushes = d.take("ftz"), saturates = d.take("sat"), relu = d.take("relu");
  bool staysFinite = d.take("satfinite");
  Type wide = from == Type::F64 ? from : Type::F32;
  auto convert = [&](Slot value) {
    value = widen(d, flushes && from == Type::F32 ? flushSubnormal(d, value, from) : value,
                  fromElement);
    if (toIntegral)
      value = d.compute(FOR_FLOAT(wide, roundToIntegral), {value}, *toIntegral);
    value =
        narrow(d, clamp(d, value, wide, saturates, relu), wide, toElement, rounding, staysFinite);
    return flushes && to == Type::F32 ? flushSubnormal(d, value, to) : value;
  };
  if (!isPacked(to))
    return d.assign(0, convert(d.source(1, from)), to);

  // Of two scalar sources, the first is the high half.
  auto half = [&](int which) {
    return convert(isPacked(from) ? halfOf(d, d.source(1, from), bitsOf(from), which)
                                  : d.source(2 - which, from));
  };
  Slot low = half(0), high = half(1);
  d.assign(0, joinHalves(d, low, high, bitsOf(to)), to);
}

} // namespace

void decodeConvert(Decoder &d) {
  Type to = d.takeType(), from = d.takeType();
  if (isFloat(from))
    isFloat(to) ? floatToFloat(d, to, from) : floatToInteger(d, to, from);
  else
    isFloat(to) ? integerToFloat(d, to, from) : integerToInteger(d, to, from);
}

} // namespace warpsmith::sim
