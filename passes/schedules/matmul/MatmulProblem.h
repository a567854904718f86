// What the matmul schedules need to know about a product, worked out once for all candidates.

#pragma once

#include "passes/schedules/matmul/Matrix.h"

#include <memory>

namespace warpsmith::schedules {

struct MatmulProblem {
  explicit MatmulProblem(const Problem &problem);

  /// Empty if tensor cores can compute it.
  std::string whyNotTensorCores() const;
  /// Empty if TMA can also fetch its factors.
  std::string whyNotTma() const;

  int elementBytes() const { return a.memory.elementBytes(); }
  /// Whether f32 factors keep their accuracy, at three tf32 products for each.
  bool splitsFactors() const { return elementBytes() == 4 && !allowsTf32; }

  mutable graph::Product op;
  const Target &target;
  const Card &card;
  Ranges ranges;
  bool allowsTf32;

  Matrix a;
  /// B, or the gate and the up projection.
  llvm::SmallVector<Matrix, 2> bs;
  /// A tile must then span all of N.
  bool reducesRows = false;
  /// Whether TMA can write every result that is stored element by element.
  bool storesWithTma = false;

  // For the cost model, with typical values for symbols.
  int64_t batches, n, k;
  /// For each element of the result.
  int epilogueInstructions = 0, storedBytes = 0, loadedBytes = 0;
  int widestResultBytes = 2;
};

inline bool isProduct(graph::OpKind op) { return mlir::isa<graph::Product>(op.getOperation()); }

} // namespace warpsmith::schedules
