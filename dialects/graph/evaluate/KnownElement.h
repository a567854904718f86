// One element of shape arithmetic, as an expression over symbols, and the scalar ops on it.

#pragma once

#include "dialects/graph/evaluate/Array.h"
#include "dialects/symbolic/Ranges.h"

namespace warpsmith::graph {

/// An integer or boolean is its numerator. A float is either `real` or, when it comes from a
/// run-time extent, a fraction with a positive denominator.
struct KnownElement {
  Dim numerator;
  Dim denominator = 1;
  std::optional<double> real;

  static KnownElement of(Scalar value, mlir::Type type);

  std::optional<Scalar> getConstant() const;
  /// The same number with `real` written as a fraction, if a modest one is exact.
  std::optional<KnownElement> asFraction() const;
  /// Whether a float holds only the number that is nearest to this fraction, as with `n / 3`.
  bool isRounded() const;
};

using Known = std::optional<KnownElement>;

/// Expressions neither wrap nor round, so one stands for an element only while `lhs <= rhs`.
struct Premise {
  Dim lhs, rhs;
  /// Reads like "a divisor must not be zero".
  const char *what;
};

/// Those that the ranges do not prove, for a caller that can have them checked at launch.
using Premises = std::vector<Premise>;

/// Whether a premise is proved, or could be added to `premises`, which may be null.
bool rely(const Premise &premise, const Ranges &ranges, Premises *premises);

/// 1 where `dim` is positive, otherwise 0.
inline Dim isPositive(const Dim &dim) { return min(max(dim, 0), 1); }

/// Whether an expression is small enough to go on computing with.
bool isModest(const Dim &dim);

/// The result of arithmetic in its simplest form, if that is modest and a scalar of `type` holds
/// it.
Known tidy(KnownElement element, mlir::Type type, const Ranges &ranges, Premises *premises);

/// Any op that the evaluator knows, on constants; on expressions, those of shape arithmetic.
Known applyScalarOp(mlir::Operation *op, llvm::SmallVector<KnownElement, 3> operands,
                    const Ranges &ranges, Premises *premises);

} // namespace warpsmith::graph
