// A finite mask, such as -65504, gives a key no probability only if no score is large enough to
// offset it. A rows op in front of the attention checks that, from the magnitudes in Q and K.

#pragma once

#include "passes/graph/rewrite/Draft.h"

namespace warpsmith::graph {

/// No scaled score of a moderate head is further from 0.
inline constexpr double moderateScore = 32000;

/// 1 at the sizes at which the check pays, and otherwise 0. `mask` is the domain of the scores,
/// with 1 for each axis along which the mask is the same.
Dim paysToCheck(const Draft &attention, llvm::ArrayRef<Dim> mask, const Ranges &symbols);

/// Sets the `moderate` flags of an attention that has its spans. They are constants if the weights
/// prove that its finite scores are moderate.
void checkModeration(Draft &attention, const Dim &pays, mlir::Operation *before,
                     const Ranges &symbols, SharedRows &shared);

} // namespace warpsmith::graph
