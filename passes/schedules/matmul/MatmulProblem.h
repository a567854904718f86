// What the matmul schedules need to know about a product, worked out once for all candidates.

#pragma once

#include "passes/schedules/matmul/Quantization.h"
#include "passes/schedules/matmul/Results.h"

#include <memory>

namespace warpsmith::schedules {

/// Whatever the type, an MMA instruction takes this much of each row of its operands.
inline constexpr int instructionBytes = 32;
inline constexpr int bytesPerRegister = 4;

/// The shares of a matrix's runs of 128 bytes that lie across two cache lines, and that cut
/// sectors.
struct Straddles {
  Straddles(const Dim &pitch, int elementBytes);
  explicit Straddles(const Matrix &matrix)
      : Straddles(matrix.pitch, matrix.memory.elementBytes()) {}

  double lines, sectors;
};

struct MatmulProblem : Results {
  explicit MatmulProblem(const Problem &problem);

  /// Empty if tensor cores can compute it.
  std::string whyNotTensorCores() const;
  /// Empty if TMA can also fetch its factors.
  std::string whyNotTma() const;

  /// Whether a tile can end where M (its rows) or N ends, and leave its accesses aligned.
  bool canMoveTilesAlong(tile::Axis axis) const;

  bool widensCodes() const {
    return quantization && quantization->path == Quantization::Path::Widened;
  }
  /// Of the operands as the tensor cores get them, rounded up.
  int elementBytes() const { return (operandBits() + 7) / 8; }
  int operandBits() const { return bitsOfOperand; }
  /// The steps of K in that many bytes of an operand's row.
  int depthOf(int bytes) const { return 8 * bytes / operandBits(); }
  /// The steps of K that one MMA instruction takes.
  int instructionDepth() const { return depthOf(instructionBytes); }
  /// The operands' elements in one register.
  int perRegister() const { return bytesPerRegister / elementBytes(); }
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
  std::optional<Quantization> quantization;

  // For the cost model, with typical values for symbols.
  int64_t batches, n, k;
  int64_t largestM;
  /// Whether a kernel before this one makes A, which leaves it in L2 and hides part of the launch.
  bool isFedByKernel;
  Straddles aStraddles, bStraddles, resultStraddles;

private:
  /// Kept, because MLIR is slow to give a float's width and each estimate asks many times.
  int bitsOfOperand;
};

inline bool isProduct(graph::OpKind op) { return mlir::isa<graph::Product>(op.getOperation()); }

} // namespace warpsmith::schedules
