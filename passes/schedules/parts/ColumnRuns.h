// Some epilogues deal a product's columns out to several results, as that of Q, K and V does. TMA
// can still store them, a run of neighbouring columns at a time.

#pragma once

#include "passes/schedules/parts/Matrix.h"

namespace warpsmith::schedules {

/// The columns `[first, end)` outside which the guards of a store fail.
struct Window {
  Window(graph::OpKind op, graph::StoreOp store);
  bool operator==(const Window &) const = default;

  /// A bound is absent where the guards set none.
  std::optional<int64_t> first, end;
};

/// A store that takes each row of a product to that row of a matrix, but moves its columns.
struct ColumnRuns {
  /// Nothing unless its only guards are its window, and TMA can write its runs.
  static std::optional<ColumnRuns> of(graph::OpKind op, graph::StoreOp store, const Ranges &ranges);

  Dim columnOf(const Dim &n) const { return column.substituteCoordinate(1, n); }

  Matrix matrix;
  /// Over the product's coordinates.
  Dim column;
  /// Each aligned run of this many columns stays together, and is all in the window or all outside.
  int length;
};

/// Whether each aligned run of `length` along coordinate `n` lies side by side in memory.
bool keepsRuns(const Dim &offset, unsigned n, int length);

} // namespace warpsmith::schedules
