// The sizes at which an op's candidates are tried.

#pragma once

#include "dialects/graph/evaluate/Evaluate.h"
#include "passes/schedules/Schedule.h"

namespace warpsmith::trial {

struct TuningBucket {
  /// A range of the bucket extent. At `symbols`, the extent is at the upper end.
  Interval sizes;
  /// For every symbol of the model.
  graph::SymbolValues symbols;
};

/// Buckets that about double, from the smallest size to the largest that is worth measuring.
std::vector<TuningBucket> bucketsToTune(const schedules::Problem &problem);

/// How a hand-written kernel is to be verified.
struct Verification {
  std::vector<graph::SymbolValues> toSimulate;
  /// The largest value of the bucket extent for which it may be used.
  int64_t longest = INT64_MAX;
  /// If not empty, the kernel cannot be used: this says why, and what would help.
  std::string obstacle;
};

/// Plans to simulate both ends of each range, and some ragged sizes between. `vouched` are the
/// sizes at which the candidate has already passed.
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
