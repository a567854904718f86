// What the body of an op-kind over `[batch..., M, N]` does with its accumulators.

#pragma once

#include "passes/schedules/matmul/Matrix.h"

namespace warpsmith::schedules {

struct Results {
  explicit Results(const Problem &problem);

  mutable graph::OpKind kind;
  /// A tile must then span all of N.
  bool reducesRows = false;
  /// Whether TMA can write every result that is stored element by element.
  bool storesWithTma = false;

  /// For each element of the result.
  int epilogueInstructions = 0, storedBytes = 0, loadedBytes = 0;
  int widestResultBytes = 2;
};

/// By estimate, for an op of a scalar body.
int instructionsOf(mlir::Operation &op);

} // namespace warpsmith::schedules
