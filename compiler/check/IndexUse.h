// Which values of an integer input stay inside the tables that it indexes.

#pragma once

#include "dialects/graph/evaluate/Evaluate.h"
#include "dialects/symbolic/Ranges.h"

namespace warpsmith::check {

struct IndexUse {
  /// Nothing if no gather or scatter is indexed with it.
  std::optional<Interval> valid;
  bool scatters = false;
};

/// Follows the input through views and arithmetic. It accounts for constant terms and factors, and
/// takes every other step to change nothing, so the values must still be tried.
IndexUse findIndexUse(mlir::Value input, const graph::SymbolValues &sizes);

} // namespace warpsmith::check
