#include "support/ElementType.h"

#include "support/NarrowFloat.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace warpsmith {

static_assert(std::endian::native == std::endian::little, "tensors are stored little-endian");

namespace {

enum class Kind { Bool, Signed, Unsigned, Float };

struct Description {
  const char *name;
  int bits;
  Kind kind;
  const NarrowFloat *format = nullptr;
};

constexpr Description descriptions[elementTypeCount] = {
    {"bool", 8, Kind::Bool},
    {"i8", 8, Kind::Signed},
    {"i16", 16, Kind::Signed},
    {"i32", 32, Kind::Signed},
    {"i64", 64, Kind::Signed},
    {"u8", 8, Kind::Unsigned},
    {"u16", 16, Kind::Unsigned},
    {"u32", 32, Kind::Unsigned},
    {"u64", 64, Kind::Unsigned},
    {"f16", 16, Kind::Float, &float16},
    {"bf16", 16, Kind::Float, &bfloat16},
    {"f32", 32, Kind::Float},
    {"f64", 64, Kind::Float},
    {"f8e4m3", 8, Kind::Float, &float8E4M3},
    {"f8e5m2", 8, Kind::Float, &float8E5M2},
    {"f8e8m0", 8, Kind::Float},
    {"f4e2m1", 4, Kind::Float, &float4E2M1},
    {"i4", 4, Kind::Signed},
    {"u4", 4, Kind::Unsigned},
};

// F8E8M0 is a bare exponent.
constexpr int scaleBias = 127, scaleNan = 255;

} // namespace

static const Description &describe(ElementType type) {
  return descriptions[static_cast<int>(type)];
}

const char *nameOf(ElementType type) { return describe(type).name; }

std::optional<ElementType> parseElementType(std::string_view name) {
  for (int i = 0; i < elementTypeCount; ++i)
    if (name == descriptions[i].name)
      return static_cast<ElementType>(i);
  return std::nullopt;
}

int bitWidth(ElementType type) { return describe(type).bits; }
bool isFloat(ElementType type) { return describe(type).kind == Kind::Float; }
bool isSignedInteger(ElementType type) { return describe(type).kind == Kind::Signed; }

int64_t byteSize(ElementType type, int64_t count) {
  return bitWidth(type) == 4 ? (count + 1) / 2 : count * (bitWidth(type) / 8);
}

static double decode(ElementType type, uint64_t bits) {
  const Description &description = describe(type);
  int unused = 64 - description.bits;
  if (description.format)
    return description.format->decode(bits);
  if (description.kind == Kind::Signed)
    return static_cast<int64_t>(bits << unused) >> unused;
  switch (type) {
  case ElementType::Bool:
    return bits != 0;
  case ElementType::F32:
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  case ElementType::F64:
    return std::bit_cast<double>(bits);
  case ElementType::F8E8M0:
    return bits == scaleNan ? std::numeric_limits<double>::quiet_NaN()
                            : std::ldexp(1.0, static_cast<int>(bits) - scaleBias);
  default:
    return bits;
  }
}

static uint64_t encodeInteger(double value, int width, bool isSigned) {
  uint64_t mask = ~uint64_t{0} >> (64 - width), largest = mask >> isSigned;
  double limit = std::ldexp(1.0, width - isSigned);
  if (std::isnan(value))
    return 0;
  if (value >= limit)
    return largest;
  if (isSigned)
    return static_cast<int64_t>(std::max(value, -limit)) & mask;
  return static_cast<uint64_t>(std::max(value, 0.0));
}

static uint64_t encodeScale(double value) {
  if (!(value > 0) || std::isinf(value))
    return scaleNan;
  int exponent;
  double fraction = std::frexp(value, &exponent);
  return std::clamp(exponent - (fraction < 0.75) + scaleBias, 0, scaleNan);
}

static uint64_t encode(ElementType type, double value) {
  const Description &description = describe(type);
  if (description.format)
    return description.format->encode(value);
  switch (type) {
  case ElementType::Bool:
    return value != 0;
  case ElementType::F32:
    return std::bit_cast<uint32_t>(static_cast<float>(value));
  case ElementType::F64:
    return std::bit_cast<uint64_t>(value);
  case ElementType::F8E8M0:
    return encodeScale(value);
  default:
    return encodeInteger(value, description.bits, description.kind == Kind::Signed);
  }
}

double loadElement(ElementType type, const std::byte *data, int64_t index) {
  uint64_t bits = 0;
  if (int bytes = bitWidth(type) / 8)
    std::memcpy(&bits, data + index * bytes, bytes);
  else
    bits = (std::to_integer<uint64_t>(data[index / 2]) >> (index % 2 * 4)) & 0xf;
  return decode(type, bits);
}

void storeElement(ElementType type, std::byte *data, int64_t index, double value) {
  uint64_t bits = encode(type, value);
  if (int bytes = bitWidth(type) / 8) {
    std::memcpy(data + index * bytes, &bits, bytes);
    return;
  }
  int shift = index % 2 * 4;
  data[index / 2] &= ~(std::byte{0xf} << shift);
  data[index / 2] |= static_cast<std::byte>(bits << shift);
}

double roundTo(ElementType type, double value) { return decode(type, encode(type, value)); }

} // namespace warpsmith
