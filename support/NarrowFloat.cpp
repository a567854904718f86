#include "support/NarrowFloat.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace warpsmith {

static constexpr int doubleMantissaBits = 52, doubleBias = 1023;

static uint32_t ones(int count) { return (1u << count) - 1; }

static double powerOfTwo(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + doubleBias) << doubleMantissaBits);
}

double NarrowFloat::decode(uint32_t bits) const {
  uint32_t mantissa = bits & ones(mantissaBits);
  uint32_t exponent = (bits >> mantissaBits) & ones(exponentBits);
  double sign = (bits >> (exponentBits + mantissaBits)) & 1 ? -1 : 1;

  if (exponent == ones(exponentBits)) {
    if (specials == Specials::InfinityAndNan && mantissa == 0)
      return sign * std::numeric_limits<double>::infinity();
    if (specials == Specials::InfinityAndNan ||
        (specials == Specials::NanOnly && mantissa == ones(mantissaBits)))
      return std::numeric_limits<double>::quiet_NaN();
  }
  if (exponent != 0)
    mantissa |= 1u << mantissaBits;
  int bias = ones(exponentBits - 1);
  return sign * mantissa * powerOfTwo(std::max<int>(exponent, 1) - bias - mantissaBits);
}

uint32_t NarrowFloat::encode(double value) const {
  uint32_t allOnes = ones(exponentBits + mantissaBits);
  if (std::isnan(value))
    return allOnes;

  uint32_t sign = std::signbit(value) ? allOnes + 1 : 0;
  uint32_t overflow = specials == Specials::InfinityAndNan ? allOnes - ones(mantissaBits) : allOnes;
  int bias = ones(exponentBits - 1), minExponent = 1 - bias;
  double magnitude = std::fabs(value);
  int exponent = static_cast<int>(std::bit_cast<uint64_t>(magnitude) >> doubleMantissaBits);
  exponent = std::max(exponent - doubleBias, minExponent);
  if (exponent > bias + 1)
    return sign | overflow;

  // The significand includes its leading one, so adding it supplies the exponent's bias of one,
  // and a significand that rounds up to the next power of two carries into the exponent.
  auto significand =
      static_cast<uint32_t>(std::rint(magnitude * powerOfTwo(mantissaBits - exponent)));
  uint32_t bits = (static_cast<uint32_t>(exponent - minExponent) << mantissaBits) + significand;
  return sign | std::min(bits, overflow);
}

} // namespace warpsmith
