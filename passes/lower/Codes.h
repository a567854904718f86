// Conversions between codes, which a thread holds as plain bits, and wider floats.

#pragma once

#include "arch-tables/Target.h"
#include "passes/lower/ThreadValues.h"

namespace warpsmith::lower {

/// The code at `position` of a word, as an f32. For a `wide` type of 16 bits it is a vector of that
/// code and the one 16 bits further on. Codes that are known to be finite take fewer instructions.
mlir::Value widenCodes(Builder &builder, mlir::Value word, int position, mlir::Type code,
                       mlir::FloatType wide, bool areFinite);

/// `arith.extf` of a float of 8 bits or fewer, given its bits.
mlir::Value extendCode(Builder &builder, mlir::Value bits, mlir::Type code, mlir::Type to);

/// The bits of an `arith.truncf` to such a float, given the value of its operand.
mlir::Value truncateToCode(Builder &builder, const Target &target, mlir::arith::TruncFOp op,
                           mlir::Value x);

/// Eight FP4 codes, negated if one of the eight E4M3 scales in `low` and `high` is negative. Each
/// of the four nibbles of `selector` is 8 plus the number of that scale.
mlir::Value flipByScale(Builder &builder, mlir::Value codes, mlir::Value low, mlir::Value high,
                        mlir::Value selector);

} // namespace warpsmith::lower
