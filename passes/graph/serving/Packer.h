// Computes tensors only at some tokens of a batch.
//
// The packed form of a tensor is a batch of one sequence, which has those tokens one after another.
// It can always be gathered from the tensor. But where an op works token by token, it is that op on
// its packed operands, and an attention that masks the other tokens is one on the packed keys.

#pragma once

#include "dialects/symbolic/Ranges.h"
#include "passes/graph/serving/Tables.h"

namespace warpsmith::graph {

/// Where a tensor's batch entries and positions lie.
struct TokenAxes {
  /// An axis may hold more than one thing. This one advances every `step` elements along it.
  struct Place {
    int64_t axis;
    Dim step = 1;

    bool operator==(const Place &) const = default;
  };

  std::optional<Place> batch;
  /// Scores have two: their queries, then their keys.
  llvm::SmallVector<Place, 2> positions;

  bool operator==(const TokenAxes &) const = default;
};

class Packer {
public:
  /// `mask` is `[batch, length]`, and is 0 at every token that is left out.
  Packer(mlir::Value mask, const Ranges &ranges);

  /// Whether a product over all tokens lies behind the tensor.
  bool isCostly(mlir::Value tensor) const { return costly.contains(tensor); }
  /// Whether the op is such a product.
  bool multipliesTokens(mlir::Operation *op) const;
  /// The axes of a tensor that has the batch and the length once each, as whole axes.
  std::optional<TokenAxes> findPlainAxes(mlir::Value tensor) const;

  void request(mlir::Value tensor, const TokenAxes &axes);
  /// Passes the requests on to operands. Gives an op that cannot do so though it is costly, or
  /// null.
  mlir::Operation *plan();
  /// Each token's batch entry and position are in these vectors, which come before all other ops.
  void build(mlir::Value owners, mlir::Value positions);
  mlir::Value getPacked(mlir::Value tensor, const TokenAxes &axes) const;

private:
  struct Operand {
    mlir::Value tensor;
    TokenAxes axes;
  };
  /// Absent if the tensor is to be gathered.
  using Operands = std::optional<llvm::SmallVector<Operand, 2>>;
  struct Request {
    TokenAxes axes;
    Operands operands;
    mlir::Value packed;
    bool isAttention = false;
  };
  /// A shape in which the batch and each position have an axis to themselves.
  struct Refined {
    Dims shape;
    TokenAxes axes;
  };

  bool fits(const Operand &operand) const;
  std::optional<Refined> refine(llvm::ArrayRef<Dim> shape, const TokenAxes &axes) const;
  std::optional<TokenAxes> reshaped(TokenAxes axes, llvm::ArrayRef<Dim> from,
                                    llvm::ArrayRef<Dim> to) const;
  Operands findOperands(mlir::Operation *op, const TokenAxes &axes) const;
  Operands findFactors(DotOp dot, const TokenAxes &axes) const;
  Operands findScoresAndValues(DotOp second, const TokenAxes &axes) const;

  TensorType packedType(mlir::Value tensor) const;
  mlir::Value gather(TableBuilder &builder, mlir::Value tensor, const TokenAxes &axes) const;
  mlir::Value attend(TableBuilder &builder, DotOp second, mlir::Value scores,
                     mlir::Value values) const;
  void build(TableBuilder &builder, mlir::Value tensor);

  mlir::Value mask, owners, positions;
  Dim batch, length;
  Ranges ranges;
  llvm::DenseSet<mlir::Value> costly;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<Request, 1>> requests;
};

} // namespace warpsmith::graph
