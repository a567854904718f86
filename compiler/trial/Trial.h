// One op at one size, with its operands and the oracle's results.

#pragma once

#include "dialects/graph/OpKinds.h"
#include "dialects/graph/evaluate/Evaluate.h"

namespace warpsmith::trial {

/// Some elements of a result, in the order of their offsets.
struct Sample {
  std::vector<int64_t> offsets;
  graph::Array values;
  /// How many elements the op stores in all, if the others hold what an earlier op stored.
  std::optional<int64_t> ownElements;
};

struct Trial {
  /// Evaluates every row of a small op, and of a large one the first, the last and some between.
  /// Draws other operands while the op faults on them or gives too few numbers, and refuses if it
  /// finds none on which a wrong kernel would show.
  static Trial prepare(graph::OpKind op, const graph::SymbolValues &symbols);

  mutable graph::OpKind op;
  graph::SymbolValues symbols;
  std::vector<std::vector<char>> operands;
  /// For each result.
  std::vector<Sample> expected;
};

} // namespace warpsmith::trial
