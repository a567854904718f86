// Compares what a device computed with the reference, against a budget for the precision in use.

#pragma once

#include "compiler/trial/Budget.h"
#include "dialects/graph/evaluate/Array.h"

namespace warpsmith::trial {

struct Comparison {
  bool passed = true;
  double error = 0;
  /// Elements past their own limit. Integers, infinities and NaNs must match exactly.
  int64_t wrongCount = 0;
  /// "element [3, 17] is 0.5, not 0.25"; empty if none differs.
  std::string worstElement;
  int64_t worstIndex = 0;
  /// That element's error, on the scale of `Budget::elementLimit`.
  double worstError = 0;

  std::string describe() const;
};

/// The reference is rounded to the type of `actual` first.
Comparison compare(const graph::Array &actual, const graph::Array &reference, Budget budget);

} // namespace warpsmith::trial
