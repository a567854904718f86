// Reads the operands of a quantised product from one stage of its ring.

#pragma once

#include "passes/schedules/matmul/MatmulPlan.h"

namespace warpsmith::schedules {

class QuantizedStage {
public:
  /// `tiles` are those of `plan.sides()`, and start at depth `k`.
  QuantizedStage(KernelBuilder &kernel, const MatmulPlan &plan, mlir::ValueRange tiles, Dim k);

  bool holds(mlir::ValueRange others) const { return others.front() == tiles.front(); }

  /// The operands of one mma.sync, from `first` steps into the stage.
  MmaOperands load(int first);

  /// `sums` plus the whole stage's product, by wgmma.
  mlir::Value multiplyByWarpgroup(mlir::Value sums);

  /// Starts that product for widened codes, and leaves it pending. Null sums are zero.
  mlir::Value issueWidened(mlir::Value sums);

  /// Null if the stage has no tile of `matrices`.
  mlir::Value loadBlocks(llvm::ArrayRef<Matrix> matrices, int first, const tile::Layout &layout);

private:
  /// The codes of a few instructions, as they were loaded.
  struct Chunk {
    int first = -1;
    mlir::Value codes, zeros, scales;
  };

  tile::Layout operandLayout(bool isLeft, int columns, int perRegister) const;
  Chunk loadChunk(bool isLeft, int first, int depth);
  mlir::Value widen(bool isLeft, int first, int depth);
  mlir::Value multiplyAndPromote(mlir::Value sums);

  KernelBuilder &kernel;
  const MatmulPlan &plan;
  const Quantization &quantization;
  Values tiles;
  Dim k;
  Chunk leftChunk, rightChunk;
};

} // namespace warpsmith::schedules
