// A convolution whose result is a whole multiple of its input's size is computed by *phases*: the
// outputs at one position modulo that factor are an ordinary convolution, with a filter of its own.

#pragma once

#include "dialects/symbolic/Dim.h"

namespace warpsmith::graph {

/// `values[i]`, as an expression of coordinate number `coordinate`, which is `i`.
Dim lookUpByPhase(llvm::ArrayRef<int64_t> values, unsigned coordinate);

/// The permutation from `[batch..., phases..., images, positions..., filters]` to
/// `[batch..., images, (positions, phases)..., filters]`.
llvm::SmallVector<int64_t> getInterleaving(int64_t batchRank, int64_t spatialRank);

} // namespace warpsmith::graph
