// Multiplies the tiles of one stage from registers: applies the prologue to A, widens codes, and
// adds up the stages outside the tensor cores where accuracy needs that.

#pragma once

#include "passes/schedules/matmul/QuantizedStage.h"
#include "passes/schedules/matmul/TileOrder.h"

namespace warpsmith::schedules {

/// The fragment `a`, which lies at `place` and `depth`, after the prologue of `op` if it has one.
mlir::Value applyPrologue(KernelBuilder &kernel, graph::Product op, const TilePlace &place,
                          const Span &depth, mlir::Value a);

class Multiplier {
public:
  /// `place` is that of the group's rows.
  Multiplier(KernelBuilder &kernel, const MatmulPlan &plan, const TilePlace &place);

  /// A stage is multiplied in this many slices, each one instruction deep.
  int sliceCount() const { return plan.depth / sliceDepth; }
  /// `k` is where the stage starts in the depth.
  MmaOperands load(mlir::ValueRange stage, const Dim &k, int slice);

  /// A stage's slices are added between `begin` and `end`. `k` is where the slice starts.
  mlir::Value begin(mlir::Value sums) const { return promotes ? nullptr : sums; }
  mlir::Value add(MmaOperands operands, mlir::Value running, const Dim &k);
  mlir::Value end(mlir::Value sums, mlir::Value running);

  /// All of that, for a schedule that does not interleave anything with the slices.
  mlir::Value multiplyStage(mlir::ValueRange stage, mlir::Value sums, const Dim &k);

private:
  KernelBuilder &kernel;
  const MatmulPlan &plan;
  TilePlace place;
  int sliceDepth;
  bool promotes;
  /// The stage that was last loaded from, if the product is quantised.
  std::optional<QuantizedStage> codes;
};

} // namespace warpsmith::schedules
