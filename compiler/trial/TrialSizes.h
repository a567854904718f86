// The sizes at which an op's candidates are tried.

#pragma once

#include "dialects/graph/evaluate/Evaluate.h"
#include "passes/schedules/Schedule.h"

namespace warpsmith::trial {

struct TuningBucket {
  /// Values of the bucket extent. `symbols` gives the last.
  Interval sizes;
  /// For every symbol of the model.
  graph::SymbolValues symbols;
};

/// Buckets that about double, from the smallest size to the largest that is worth measuring.
std::vector<TuningBucket> bucketsToTune(const schedules::Problem &problem);

/// How a hand-written kernel is to be verified.
struct Verification {
  std::vector<graph::SymbolValues> toSimulate;
  /// It may take the values of the bucket extent up to this.
  int64_t longest = INT64_MAX;
  /// Unless this is empty, it may take none. Says why, and what would help.
  std::string obstacle;
};

/// Both ends of each range that the candidate is to take, and some ragged sizes between. `vouched`
/// are the sizes at which it has passed already.
Verification planVerification(const schedules::Problem &problem,
                              const schedules::Candidate &candidate,
                              llvm::ArrayRef<graph::SymbolValues> vouched);

/// Those of `symbols` on which the op's shapes depend.
graph::SymbolValues ownSymbols(graph::OpKind op, const graph::SymbolValues &symbols);

/// The multiply-adds, or the elements, of one row.
int64_t workPerRow(graph::OpKind op, const graph::SymbolValues &symbols);

inline int64_t valueOf(const Dim &dim, const graph::SymbolValues &symbols) {
  return graph::evaluateShape(dim, symbols).front();
}

} // namespace warpsmith::trial
