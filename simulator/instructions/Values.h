// Steps that change a value's representation. Narrow and packed instructions are built from these
// around a 32-bit or 64-bit operation, so that few operations need to exist.

#pragma once

#include "simulator/decode/Lanewise.h"
#include "support/NarrowFloat.h"

namespace warpsmith::sim {

/// Sign-extends or zero-extends a narrow integer to its word.
Slot extend(Decoder &d, Slot value, Type type);
/// The operand at `index`, extended.
Slot integerSource(Decoder &d, size_t index, Type type);

/// Of a value of `bits` bits. Half 0 is the low one.
Slot halfOf(Decoder &d, Slot value, int bits, int half);
Slot joinHalves(Decoder &d, Slot low, Slot high, int bits);

/// Assigns `scalar` of the operands after the first to the first; for a packed type, half by half.
void mapElements(Decoder &d, Type type, const std::function<Slot(std::span<Slot>)> &scalar);

/// Null for f32 and f64.
const NarrowFloat *narrowFormat(Type type);
/// To f32; an f64 stays as it is.
Slot widen(Decoder &d, Slot value, Type type);
/// From f32 or f64, rounding once.
Slot narrow(Decoder &d, Slot value, Type from, Type to, Rounding rounding = Rounding::Nearest,
            bool staysFinite = false);
/// `.ftz`
Slot flushSubnormal(Decoder &d, Slot value, Type type);
/// `.sat` and `.relu`, if present, on an f32 or f64.
Slot clamp(Decoder &d, Slot value, Type type, bool saturate, bool relu);

inline float bfloatToFloat(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline float halfToFloat(uint16_t bits) {
  uint32_t magnitude = (bits & 0x7FFFu) << 13;
  // The product moves the exponent to f32's bias, and normalises subnormals.
  uint32_t finite = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) * 0x1p112f);
  uint32_t special = magnitude >= 0x0F800000 ? 0x7F800000 : 0;
  return std::bit_cast<float>(finite | special | (bits & 0x8000u) << 16);
}

// The operation for one instance of a function template, chosen by a PTX type: the one for an
// extended integer, for an integer whose sign makes no difference, or for a widened float.
#define FOR_INTEGER(type, function)                                                                \
  (!isSigned(type)      ? FOR_BITS(type, function)                                                 \
   : bitsOf(type) == 64 ? lanewise<function<int64_t>>                                              \
                        : lanewise<function<int32_t>>)
#define FOR_BITS(type, function)                                                                   \
  (bitsOf(type) == 64 ? lanewise<function<uint64_t>> : lanewise<function<uint32_t>>)
#define FOR_FLOAT(type, function)                                                                  \
  ((type) == Type::F64 ? lanewise<function<double>> : lanewise<function<float>>)

} // namespace warpsmith::sim
