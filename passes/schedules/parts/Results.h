// What the body of an op-kind over `[batch..., M, N]` does with its accumulators.

#pragma once

#include "passes/schedules/parts/ColumnRuns.h"

#include <set>

namespace warpsmith::schedules {

/// Its ranges also bound the coordinates of the op's domain.
struct Results : Problem {
  explicit Results(const Problem &problem);

  /// Whether accumulators in `layout` can be reduced in segments, and stored in whole bytes.
  bool canStoreFrom(const tile::Layout &layout) const;
  /// How wide a part of `layout` to finish at a time, if `wanted` would do but for the segments.
  int slabColumns(const tile::Layout &layout, int wanted) const;
  /// The width of the slabs of `layout` that each lie in one `tmaRun`, or 0 if it has none.
  int tmaColumns(const tile::Layout &layout) const;

  /// The lengths of the pieces of rows that it reduces, longest first.
  std::set<int, std::greater<>> segments;
  /// The columns after which the loads of tables repeat, as a rotary embedding's do; or 0.
  int period = 0;
  bool storesNibbles = false;
  /// The stores that sum up pieces of columns. A tile must then start at a piece.
  llvm::SmallVector<graph::StoreOp, 2> moments;
  /// A tile must then span all of N.
  bool reducesRows = false;
  /// The sums that any tile can compute, and how many terms they have together.
  llvm::SmallVector<graph::RowReduceOp, 2> leadingSums;
  int leadingTerms = 0;
  /// Those sums, and what is computed or stored from them alone, once for each row.
  llvm::SetVector<mlir::Operation *> afterLeadingSums;
  /// Whether TMA can write every result that is stored element by element.
  bool storesWithTma = false;
  /// If it cannot, the columns that it can write at a time; or 0.
  int tmaRun = 0;

  /// The work for one element of the result.
  int epilogueInstructions = 0, storedBytes = 0, loadedBytes = 0;
  int widestResultBytes = 2;
};

/// Whether the elements of a store are of a type that can pass through shared memory.
bool hasStagedType(graph::StoreOp store);

/// Estimates the instructions that an op of a scalar body takes.
int instructionsOf(mlir::Operation &op);

} // namespace warpsmith::schedules
