// How a quantised product runs on a target, and what that asks of a configuration.

#pragma once

#include "passes/schedules/parts/Matrix.h"

namespace warpsmith::schedules {

struct MatmulPlan;

struct Quantization {
  enum class Path {
    /// Tensor cores take FP8 codes, and their sums are promoted to f32 after each stage.
    Fp8,
    /// Tensor cores take FP8 codes, and their sums stay in tensor memory.
    Fp8InTensorMemory,
    /// Tensor cores take the codes and the scales of their blocks.
    BlockScaled,
    /// The same, with the scales and the sums in tensor memory.
    BlockScaledInTensorMemory,
    /// Codes become wider floats in registers.
    Widened,
  };

  /// Nothing if the product is not quantised.
  static std::optional<Quantization> of(graph::Product op, const Target &target,
                                        bool inTensorMemory);

  /// Empty if tiles of its codes and scales can be copied.
  std::string whyNotTiled(graph::Product op) const;
  /// The path in words, for `--explain`.
  std::string describe() const;

  Path path;
  /// The types of A and B in memory, and the type that the MMA gets.
  mlir::Type leftType, rightType, operandType;
  /// Codes along K that share a scale or a zero point; 0 if there are none.
  int block = 0;
  /// Each has a matrix for each factor, or none.
  llvm::SmallVector<Matrix, 2> leftScales, rightScales, rightZeros;
  /// Whether sums must leave the tensor cores after each stage, to keep f32 accuracy.
  bool promotes = false;
};

/// The steps of K that are widened at a time for wgmma.
inline constexpr int pieceDepth = 64;

/// Whether only two pieces are wide at a time: one is multiplied while the next is widened.
bool pipelinesCodes(const MatmulPlan &plan);

/// Whether that goes on from one stage to the next, with no wait for the stage's last product.
bool pipelinesCodesAcrossStages(const MatmulPlan &plan);

/// Whether a plan of a quantised product can be built.
bool suitsQuantization(const MatmulPlan &plan);

/// What a thread needs in the main loop, beyond what a product of the operands' type would.
int registersForQuantization(const MatmulPlan &plan);

/// The most steps of K that wgmma sums before its FP8 sums are promoted.
inline constexpr int promotedDepth = 128;

/// The columns of the accumulator that one promoted wgmma makes.
int promotedColumns(const MatmulPlan &plan);

} // namespace warpsmith::schedules
