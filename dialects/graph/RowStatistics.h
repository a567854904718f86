// How two products share the statistics of a norm between them. The first stores a sum for each
// segment of a row, and the second adds those up:
//
//   %part = graph.row_reduce sum %square every 16 : f32
//   graph.store %part to 1[seq*floordiv(i1, 16) + i0] where [...] {graph.statistic} : f32
//
//   %part = graph.load 2[seq*i1 + i0] where [-i1 + 47] : f32
//   %total = graph.row_reduce sum %part : f32

#pragma once

#include "dialects/graph/OpKinds.h"

namespace warpsmith::graph {

/// On a store of f32: the value only scales or shifts 16-bit results, so its last bits are free.
inline constexpr llvm::StringLiteral statisticAttr = "graph.statistic";

/// A *leading sum* is a product's row sum of a load that is guarded to the first columns. It needs
/// no accumulator, so any tile can compute it. This is the number of its terms, or 0 for other ops.
int64_t countLeadingTerms(mlir::Operation *op);

} // namespace warpsmith::graph
