// Codes: the numbers of 8 bits or fewer in which quantised tensors are stored.

#pragma once

#include "dialects/graph/GraphOps.h"

#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace warpsmith::graph {

double getLargestCode(mlir::Type code);

/// Scalar code for the f32 `x`, rounded to the nearest float of type `code`, ties to even. What is
/// too large becomes the largest if it `saturates`, and otherwise infinite or NaN. FP4 has neither,
/// so it always saturates, and takes NaN for its largest.
mlir::Value roundToFloatCode(mlir::ImplicitLocOpBuilder &builder, mlir::Value x, mlir::Type code,
                             bool saturates = true);

enum class PowerRounding : uint8_t { Up, Down, Nearest };

/// Scalar code for the size of the f32 `x`, rounded to one of the powers of two that E8M0 has.
/// What lies outside them becomes the nearest if it `saturates`, and otherwise NaN.
mlir::Value roundToPowerOfTwo(mlir::ImplicitLocOpBuilder &builder, mlir::Value x,
                              PowerRounding rounding, bool saturates = true);

/// The order of prepared codes along K. An MMA takes 16 bytes of a row at a time, a word from each
/// of four lanes. Each lane's word of codes holds what that lane supplies for several such steps,
/// and two codes that share a register lie 16 bits apart, so that one mask takes out both.
struct Interleaving {
  /// For codes that are widened to `wide`.
  Interleaving(mlir::Type code, mlir::Type wide);

  /// Where code number `k` is stored.
  Dim positionOf(const Dim &k) const;
  int64_t positionOf(int64_t k) const;

  /// Codes move only within groups of this many, and each line is padded to whole groups.
  int64_t groupSize() const { return lanes * codesPerWord; }
  /// The extents of a stored group: lanes, halves and steps. Codes are numbered by step, then by
  /// lane, and then by half.
  std::array<int64_t, 3> groupShape() const {
    return {lanes, valuesPerWord, codesPerWord / valuesPerWord};
  }

private:
  static constexpr int64_t lanes = 4;
  template <typename Integer, typename Divide>
  Integer locate(const Integer &k, Divide divide) const;

  int64_t codesPerWord, valuesPerWord;
};

} // namespace warpsmith::graph
