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
};

using Known = std::optional<KnownElement>;

/// 1 where `dim` is positive, otherwise 0.
inline Dim isPositive(const Dim &dim) { return min(max(dim, 0), 1); }

/// Whether an expression is small enough to go on computing with.
bool isModest(const Dim &dim);

/// The same number in its simplest form, if that is modest.
Known tidy(KnownElement element, const Ranges &ranges, bool isFloat = false);

/// Any op that the evaluator knows, on constants; on expressions, those of shape arithmetic.
Known applyScalarOp(mlir::Operation *op, llvm::SmallVector<KnownElement, 3> operands,
                    const Ranges &ranges);

} // namespace warpsmith::graph
