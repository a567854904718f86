// One op at one size, with operands and with what the oracle says of its results.

#pragma once

#include "dialects/graph/OpKinds.h"
#include "dialects/graph/evaluate/Evaluate.h"

namespace warpsmith::trial {

/// Some elements of a result, in the order of their offsets.
struct Sample {
  std::vector<int64_t> offsets;
  graph::Array values;
};

struct Trial {
  /// Evaluates every row of a small op, and of a large one the first, the last and some between.
  /// Fails, with a diagnostic, if the oracle does.
  static mlir::FailureOr<Trial> prepare(graph::OpKind op, const graph::SymbolValues &symbols);

  mutable graph::OpKind op;
  graph::SymbolValues symbols;
  std::vector<std::vector<char>> operands;
  /// For each result.
  std::vector<Sample> expected;
};

} // namespace warpsmith::trial
