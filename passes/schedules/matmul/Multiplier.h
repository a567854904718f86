// Multiplies the tiles of one stage from registers: applies the prologue to A, and gives f32
// factors the treatment that their precision asks for.

#pragma once

#include "passes/schedules/matmul/QuantizedStage.h"
#include "passes/schedules/matmul/TileOrder.h"

namespace warpsmith::schedules {

class Multiplier {
public:
  /// `place` is that of the group's rows.
  Multiplier(KernelBuilder &kernel, const MatmulPlan &plan, const TilePlace &place);

  /// A stage is multiplied in this many slices, each one instruction deep.
  int sliceCount() const { return plan.depth / sliceDepth; }
  /// The left and right fragments of one slice, and any scales that go with them.
  Values load(mlir::ValueRange stage, const Dim &k, int slice);

  /// A stage's slices go between `begin` and `end`. `k` is where the stage starts in the depth.
  mlir::Value begin(mlir::Value sums) const { return promotes ? nullptr : sums; }
  mlir::Value multiply(mlir::ValueRange operands, mlir::Value running, const Dim &k, int slice);
  mlir::Value end(mlir::Value sums, mlir::Value running);

  /// All of that, for a schedule that does not interleave anything with the slices.
  mlir::Value multiplyStage(mlir::ValueRange stage, mlir::Value sums, const Dim &k);

private:
  /// `left`, which starts at depth `k`, after the prologue if there is one.
  mlir::Value withPrologue(mlir::Value left, const Dim &k);

  KernelBuilder &kernel;
  const MatmulPlan &plan;
  TilePlace place;
  int sliceDepth;
  bool promotes;
  /// The stage that was last loaded from, if the product is quantised.
  std::optional<QuantizedStage> codes;
};

} // namespace warpsmith::schedules
