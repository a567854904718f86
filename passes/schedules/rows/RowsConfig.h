// One point in the rows schedule's configuration space, and what it would cost.

#pragma once

#include "passes/schedules/parts/Roles.h"

namespace warpsmith::schedules {

enum class RowsForm { Pointwise, Resident, Looped };

struct RowsConfig {
  RowsForm form;
  int vector, threadsPerRow;
  /// Vectors per thread along a row.
  int repeats;
  int warps;

  Roles roles() const { return {.warps = {warps, 1}}; }
  int threads() const { return warps * tile::warpSize; }
  tile::Point tile() const { return {threads() / threadsPerRow, threadsPerRow * vector * repeats}; }
};

/// What the cost of a body depends on.
struct RowsWork {
  explicit RowsWork(const Problem &problem);

  /// An estimate for one thread.
  int registersNeeded(const RowsConfig &config) const;
  /// The estimated seconds, for rows of this length.
  double cost(const Problem &problem, const RowsConfig &config, int64_t length) const;

  /// One count, or a few from its range if it is dynamic.
  llvm::SmallVector<int64_t> rowCounts;
  /// The work for one element of the domain.
  int bytes = 0, instructions = 0, loads = 0;
  int narrowestBytes = 8, reductions = 0;
  bool scans = false, storesOnceARow = false;
};

} // namespace warpsmith::schedules
