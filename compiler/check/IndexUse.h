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

/// Follows the input through views and arithmetic. Only constant terms and factors are modelled,
/// and other ops count as the identity, so the range is a guess that must still be tried.
IndexUse findIndexUse(mlir::Value input, const graph::SymbolValues &sizes);

} // namespace warpsmith::check
