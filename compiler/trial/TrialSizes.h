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

/// A few small and ragged sizes that the candidate can run. None if all are too large to simulate.
std::vector<graph::SymbolValues> sizesToSimulate(const schedules::Problem &problem,
                                                 const schedules::Candidate &candidate);

/// Those of `symbols` on which the op's shapes depend.
graph::SymbolValues ownSymbols(graph::OpKind op, const graph::SymbolValues &symbols);

/// The multiply-adds, or the elements, of one row.
int64_t workPerRow(graph::OpKind op, const graph::SymbolValues &symbols);

inline int64_t valueOf(const Dim &dim, const graph::SymbolValues &symbols) {
  return graph::evaluateShape(dim, symbols).front();
}

} // namespace warpsmith::trial
