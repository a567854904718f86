// When a product may finish a row reduction itself. Fusion follows these rules, and `--explain`
// cites them.

#pragma once

#include "dialects/graph/OpKinds.h"
#include "passes/graph/fusion/Plan.h"

namespace warpsmith::graph {

/// With few rows, tiles that span N would stream a large B through a few SMs, which takes longer
/// than another launch.
inline bool needsItsColumnsSpread(llvm::ArrayRef<Dim> domain, const Dim &depth,
                                  const Ranges &ranges) {
  constexpr int64_t fewRows = 2048, largeFactor = 1 << 17;
  return ranges.bounds(product(domain.drop_back())).hi <= fewRows &&
         ranges.bounds(depth * domain.back()).lo > largeFactor;
}

/// A row reduction needs all of its row in one tile, which for a gate holds two accumulators.
inline bool fitsTwice(Product op) {
  return op.getBody()->getOps<RowReduceOp>().empty() || fitsOneTile(2 * op.getN());
}

} // namespace warpsmith::graph
