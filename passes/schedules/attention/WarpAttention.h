// Attention's two products with mma.sync, for both schedules that use it.

#pragma once

#include "passes/schedules/attention/AttentionPlan.h"

namespace warpsmith::schedules {

class WarpAttention {
public:
  /// The shared tile `queries` is ready to be read.
  WarpAttention(KernelBuilder &kernel, const AttentionPlan &plan, mlir::Value queries);

  /// The queries times a shared tile of keys.
  mlir::Value score(mlir::Value keys);
  /// `output` plus probabilities, in a fragment or a shared tile, times a shared tile of values.
  mlir::Value accumulate(mlir::Value output, mlir::Value probabilities, mlir::Value values);

private:
  KernelBuilder &kernel;
  const AttentionPlan &plan;
  mlir::Value queries;
};

} // namespace warpsmith::schedules
