// Combines the updates of a large scatter that go to one position, without atomics. The updates are
// sorted by position, and neighbours are then combined in a fixed order.

#pragma once

#include "compiler/import/Builder.h"

namespace warpsmith::import {

/// Whether sorting beats having each position along `axis` look through all the updates.
bool isWorthSorting(ArrayRef<Dim> dest, ArrayRef<Dim> updates, int64_t axis);

/// For each element of `dest`, the updates that go to it, combined. `updates` has the shape of
/// `dest` off `axis`, and the i64 `indices` broadcast to it. An index outside the axis goes
/// nowhere.
Value combineBySorting(Builder &builder, ArrayRef<Dim> dest, Value indices, Value updates,
                       int64_t axis, Value identity, llvm::function_ref<Expr(Expr, Expr)> combine);

} // namespace warpsmith::import
