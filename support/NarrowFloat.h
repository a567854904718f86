// Conversions between double and the floating-point formats of 16 bits or fewer.

#pragma once

#include <cstdint>

namespace warpsmith {

/// A binary format with a sign bit and subnormals.
struct NarrowFloat {
  enum class Specials {
    InfinityAndNan, ///< as in IEEE 754; too large a value becomes an infinity
    NanOnly,        ///< all ones is NaN; too large a value becomes NaN
    None,           ///< too large a value, and NaN, become the largest
  };
  int exponentBits, mantissaBits;
  Specials specials;

  double decode(uint32_t bits) const;
  /// Rounds once, to nearest even.
  uint32_t encode(double value) const;
};

constexpr NarrowFloat float16{5, 10, NarrowFloat::Specials::InfinityAndNan};
constexpr NarrowFloat bfloat16{8, 7, NarrowFloat::Specials::InfinityAndNan};
constexpr NarrowFloat float8E5M2{5, 2, NarrowFloat::Specials::InfinityAndNan};
constexpr NarrowFloat float8E4M3{4, 3, NarrowFloat::Specials::NanOnly};
constexpr NarrowFloat float4E2M1{2, 1, NarrowFloat::Specials::None};

} // namespace warpsmith
