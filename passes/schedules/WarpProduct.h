// Multiplies fragments with mma.sync, and gives f32 factors the treatment that their precision asks
// for: one tf32 product, or three that together keep f32 accuracy.

#pragma once

#include "passes/schedules/KernelBuilder.h"

namespace warpsmith::schedules {

struct WarpProduct {
  /// Of the accumulator.
  tile::Layout layout;
  bool allowsTf32;

  /// `sums`, which may be null, plus `left` times the transpose of `right`.
  mlir::Value add(KernelBuilder &kernel, mlir::Value left, mlir::Value right,
                  mlir::Value sums) const;
};

} // namespace warpsmith::schedules
