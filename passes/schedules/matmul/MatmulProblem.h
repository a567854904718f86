// What the matmul schedules need to know about a product, worked out once for all candidates.

#pragma once

#include "passes/schedules/matmul/Quantization.h"
#include "passes/schedules/matmul/Runs.h"
#include "passes/schedules/parts/MmaEngine.h"
#include "passes/schedules/parts/OperandSource.h"
#include "passes/schedules/parts/Results.h"

#include <memory>

namespace warpsmith::schedules {

/// With up to this many rows, a product can be bound by the time to read its weights.
inline constexpr int fewRows = 32;

struct MatmulProblem : Results {
  /// Its operands get their sources among those that copy with `engine`.
  explicit MatmulProblem(const Problem &given, tile::CopyEngine engine = tile::CopyEngine::CpAsync,
                         bool inTensorMemory = false);

  /// Empty if its operands can be fetched in tiles, and `mma` can multiply them.
  std::string whyIllegal(const MmaEngine &mma) const;

  /// Whether a tile can end where M (its rows) or N ends, and leave its accesses aligned.
  bool canMoveTilesAlong(tile::Axis axis) const;

  /// Whether the batch is the groups or phases of a convolution, which read the same pixels.
  bool sharesImages() const { return a.window && bs.front().offset.hasCoordinates(); }
  /// Whether rows are split into pixels by dynamic extents, which takes many divisions.
  bool dividesRows() const;

  const MatmulCosts &costs() const { return isPlain ? card.costs->plain : card.costs->matmul; }

  bool widensCodes() const {
    return quantization && quantization->path == Quantization::Path::Widened;
  }
  /// The type of the accumulators.
  mlir::Type sumType() const { return op.getBody()->getArgument(0).getType(); }
  /// The size of an operand's element as the tensor cores get it, rounded up.
  int elementBytes() const { return (operandBits + 7) / 8; }
  /// The steps of K in that many bytes of an operand's row.
  int depthOf(int bytes) const { return 8 * bytes / operandBits; }
  /// The steps of K that one MMA instruction takes.
  int instructionDepth() const { return depthOf(instructionBytes); }
  /// The operands' elements in one register.
  int perRegister() const { return bytesPerRegister / elementBytes(); }

  /// `Problem::op`, as its own kind.
  mutable graph::Product op;
  Matrix a;
  /// B, or the gate and the up projection.
  llvm::SmallVector<Matrix, 2> bs;
  std::optional<Quantization> quantization;
  /// Of a product with groups.
  std::optional<Runs> runs;
  /// Stored because MLIR is slow to give a float's width, and each estimate asks many times.
  int operandBits;
  Sources sources;
  MmaNeeds needs;
  /// Whether it is one product of aligned 16-bit matrices, on a target with wgmma, in a model
  /// without convolutions. A wide sweep has timed those, so they have cost constants of their own.
  bool isPlain = false;

  // The cost model's sizes, with typical values for symbols.
  int64_t batches, n, k;
  int64_t largestM;
  double aDensity;
  /// Whether a kernel before this one makes A, which leaves it in L2 and hides part of the launch.
  bool isFedByKernel;
  /// Whether it can start on large constant weights before that kernel has ended.
  bool canFetchWeightsEarly = false;
  Straddles aStraddles, bStraddles, resultStraddles;
};

BucketLimits bucketLimitsOfProduct(const Problem &problem);

/// Whether the op is a single product, rather than a chain of two.
inline bool isProduct(graph::OpKind op) {
  auto product = mlir::dyn_cast<graph::Product>(op.getOperation());
  return product && !product.getChainAttr();
}

} // namespace warpsmith::schedules
