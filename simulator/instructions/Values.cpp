#include "simulator/instructions/Values.h"

#include <cmath>

namespace warpsmith::sim {

Slot extend(Decoder &d, Slot value, Type type) {
  if (bitsOf(type) == 8)
    return d.compute(isSigned(type) ? cast<int32_t, int8_t> : cast<uint32_t, uint8_t>, {value});
  if (bitsOf(type) == 16)
    return d.compute(isSigned(type) ? cast<int32_t, int16_t> : cast<uint32_t, uint16_t>, {value});
  return value;
}

Slot integerSource(Decoder &d, size_t index, Type type) {
  return extend(d, d.source(index, type), type);
}

template <int bits>
static uint32_t highHalf(uint32_t value) {
  return value >> bits / 2;
}

template <int bits>
static uint32_t join(uint32_t low, uint32_t high) {
  return (low & ((1u << bits / 2) - 1)) | high << bits / 2;
}

Slot halfOf(Decoder &d, Slot value, int bits, int half) {
  if (bits == 64)
    return d.compute(half ? lanewise<[](uint64_t x) { return uint32_t(x >> 32); }>
                          : cast<uint32_t, uint64_t>,
                     {value});
  if (half == 0)
    return value;
  return d.compute(bits == 32   ? lanewise<highHalf<32>>
                   : bits == 16 ? lanewise<highHalf<16>>
                                : lanewise<highHalf<8>>,
                   {value});
}

Slot joinHalves(Decoder &d, Slot low, Slot high, int bits) {
  return d.compute(bits == 64
                       ? lanewise<[](uint32_t a, uint32_t b) { return a | uint64_t{b} << 32; }>
                   : bits == 32 ? lanewise<join<32>>
                   : bits == 16 ? lanewise<join<16>>
                                : lanewise<join<8>>,
                   {low, high});
}

void mapElements(Decoder &d, Type type, const std::function<Slot(std::span<Slot>)> &scalar) {
  std::vector<Slot> sources;
  for (size_t index = 1; index < d.operandCount(); ++index)
    sources.push_back(d.source(index, type));
  if (!isPacked(type))
    return d.assign(0, scalar(sources), type);

  Slot results[2];
  for (int half : {0, 1}) {
    std::vector<Slot> halves = sources;
    for (Slot &source : halves)
      source = halfOf(d, source, bitsOf(type), half);
    results[half] = scalar(halves);
  }
  d.assign(0, joinHalves(d, results[0], results[1], bitsOf(type)), type);
}

const NarrowFloat *narrowFormat(Type type) {
  static constexpr NarrowFloat tensorFloat{8, 10, NarrowFloat::Specials::InfinityAndNan};
  switch (type) {
  case Type::F16:
    return &float16;
  case Type::BF16:
    return &bfloat16;
  case Type::TF32:
    return &tensorFloat;
  case Type::E4M3:
    return &float8E4M3;
  case Type::E5M2:
    return &float8E5M2;
  case Type::E2M1:
    return &float4E2M1;
  default:
    return nullptr;
  }
}

static float decodeNarrow(uint32_t bits, uint32_t type) {
  return narrowFormat(static_cast<Type>(type))->decode(bits);
}

Slot widen(Decoder &d, Slot value, Type type) {
  if (bitsOf(type) >= 32)
    return value;
  if (bitsOf(type) == 16)
    return d.compute(type == Type::F16 ? lanewise<halfToFloat> : lanewise<bfloatToFloat>, {value});
  return d.compute(lanewise<decodeNarrow>, {value, d.word(static_cast<uint32_t>(type))});
}

// The two usual roundings, written so that they vectorise. `encodeNarrow` does all the others.

static uint32_t floatToBfloat(uint32_t bits) {
  bool isNan = (bits & 0x7FFFFFFF) > 0x7F800000;
  return isNan ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

static uint32_t floatToHalf(uint32_t bits) {
  int32_t magnitude = bits & 0x7FFFFFFF;
  // Adding 0.5 leaves a subnormal's mantissa, rounded, in the low bits.
  uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5f) & 0xFFFF;
  uint32_t normal = (magnitude - 0x38000000u + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  uint32_t rounded = magnitude < 0x38800000 ? subnormal : magnitude < 0x47800000 ? normal : 0x7C00;
  return magnitude > 0x7F800000 ? 0x7FFF : rounded | (bits >> 16 & 0x8000);
}

static uint32_t encodeNarrow(double value, uint32_t type, int32_t mode, bool staysFinite) {
  const NarrowFloat &format = *narrowFormat(static_cast<Type>(type));
  uint32_t bits = format.encode(value);
  double nearest = format.decode(bits);
  if (std::isnan(value) || (nearest == value && !staysFinite))
    return bits;

  // Codes of one sign are ordered by magnitude, so the other neighbour is one code away.
  auto rounding = static_cast<Rounding>(mode);
  bool outward = rounding == (value < 0 ? Rounding::Down : Rounding::Up);
  if (outward && std::abs(nearest) < std::abs(value))
    ++bits;
  else if (rounding != Rounding::Nearest && !outward && std::abs(nearest) > std::abs(value))
    --bits;
  return staysFinite && !std::isfinite(format.decode(bits)) ? bits - 1 : bits;
}

Slot narrow(Decoder &d, Slot value, Type from, Type to, Rounding rounding, bool staysFinite) {
  if (from == to)
    return value;
  if (!narrowFormat(to))
    return d.compute(to == Type::F64 ? cast<double, float> : cast<float, double>, {value},
                     rounding);
  if (from == Type::F32 && bitsOf(to) == 16 && rounding == Rounding::Nearest && !staysFinite)
    return d.compute(to == Type::F16 ? lanewise<floatToHalf> : lanewise<floatToBfloat>, {value});

  Slot bits = d.compute(lanewise<encodeNarrow>,
                        {narrow(d, value, from, Type::F64), d.word(static_cast<uint32_t>(to)),
                         d.word(static_cast<uint32_t>(rounding)),
                         d.builder.constant(staysFinite, Width::Predicate)});
  return to == Type::TF32 ? d.compute(lanewise<[](uint32_t x) { return x << 13; }>, {bits}) : bits;
}

template <typename Bits>
static Bits flush(Bits value, Bits exponentMask, Bits signMask) {
  return value & exponentMask ? value : value & signMask;
}

Slot flushSubnormal(Decoder &d, Slot value, Type type) {
  int mantissaBits = type == Type::F64   ? 52
                     : type == Type::F32 ? 23
                                         : narrowFormat(type)->mantissaBits;
  uint64_t sign = uint64_t{1} << (bitsOf(type) - 1);
  return d.compute(FOR_BITS(type, flush),
                   {value, d.builder.constant(sign - (uint64_t{1} << mantissaBits), widthOf(type)),
                    d.builder.constant(sign, widthOf(type))});
}

template <typename T>
static T saturated(T x) {
  return x > 0 ? std::min<T>(x, 1) : 0;
}

template <typename T>
static T rectified(T x) {
  return x <= 0 ? 0 : x;
}

Slot clamp(Decoder &d, Slot value, Type type, bool saturate, bool relu) {
  if (saturate)
    return d.compute(FOR_FLOAT(type, saturated), {value});
  if (relu)
    return d.compute(FOR_FLOAT(type, rectified), {value});
  return value;
}

} // namespace warpsmith::sim
