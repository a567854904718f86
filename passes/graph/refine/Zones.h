// Cuts an attention's inputs into zones, whose elements all use the product's columns in the same
// way. One copy of an input's code can then serve a whole zone.

#pragma once

#include "passes/graph/refine/AttentionInput.h"

namespace warpsmith::graph {

/// The same stretch of every head of an input. A point of the product makes one element for each of
/// its accumulators; those are the *sides*, and lie `distance` apart.
struct Zone {
  /// Its domain is `[rows, heads, runs, distance]`.
  Dim placeAt(const Dim &head, const Dim &run, const Dim &step, int side) const {
    return head * headSize + first + (run * sides + side) * distance + step;
  }
  int64_t size() const { return heads * runs * distance; }

  const AttentionInput *input;
  int sides;
  int64_t heads, headSize, first, runs, distance;
  bool mixesColumns = false;
  /// For each accumulator, the column that it stands for at each point.
  llvm::SmallVector<std::vector<int64_t>, 2> columns;
  /// For each side, the accumulator that replaces each load of the result. Other loads give zero.
  llvm::SmallVector<llvm::SmallDenseMap<mlir::Operation *, unsigned>, 2> sources;
};

/// Zones that cover all inputs, with two sides if any element needs two columns; or none.
llvm::SmallVector<Zone, 0> findZones(llvm::ArrayRef<AttentionInput> inputs);

} // namespace warpsmith::graph
