// The parts of an op-kind, in a form that is easy to edit before they become an op.

#pragma once

#include "dialects/graph/OpKinds.h"
#include "passes/graph/rewrite/IndexMaps.h"

namespace warpsmith::graph {

struct Draft {
  struct Matrix : Strided {
    unsigned operand;
  };

  struct Place {
    unsigned operand;
    Dim offset;
  };
  /// The parts of a `BlocksAttr`. The size is 0 where there is none.
  struct Blocks {
    int64_t size = 0;
    llvm::SmallVector<Matrix, 2> leftScales, scales, zeros;
  };
  struct Chain {
    Dim depth;
    Matrix b;
  };
  /// The parts of a `GroupsAttr`.
  struct Groups {
    unsigned operand;
    int64_t count, stride;
    std::optional<unsigned> runs;
    Dim longestRun;
    std::optional<unsigned> sources;
  };
  struct Attention {
    Dim keys;
    double scale;
    bool zeroesDeadRows, zeroesNanRows;
    Dims guards;
    std::optional<Place> valid, spans, moderate;
    SequencesAttr sequences;
  };

  Draft(mlir::Location source, llvm::ArrayRef<Dim> domain) : sources{source}, domain(domain) {}
  /// Takes the blocks out of `op`, which must then be erased or replaced.
  explicit Draft(OpKind op);

  /// Recurrences and Fourier transforms are complete when they are made, and have no drafts.
  static bool canHold(mlir::Operation *op) { return mlir::isa<RowsOp, Product, AttentionOp>(op); }

  /// The operand's number.
  unsigned addOperand(mlir::Value tensor);
  /// Makes the loads in the body of `other` name operands of this draft.
  void adoptLoads(const Draft &other);
  /// Makes a body with one store the prologue, which yields what it stored.
  void takePrologue(std::unique_ptr<mlir::Block> block);
  /// Adds a result of this shape, whose element at each point is that at `offset` in `source`.
  void addCopy(mlir::Value source, const Dim &offset, llvm::ArrayRef<Dim> guards,
               llvm::ArrayRef<Dim> shape, const Ranges &symbols);
  /// The body, and the prologue if there is one.
  llvm::SmallVector<mlir::Block *, 2> blocks() const;
  bool isProduct() const { return !factors.empty() && !attention; }
  /// The domain of the prologue.
  Dims innerDomain() const;

  /// Drops unused scalars and operands, numbers the operands in order of use, and creates the
  /// simplest op-kind that can hold the rest.
  OpKind create(mlir::OpBuilder &builder) &&;
  /// As `create`, in place of `op`.
  OpKind replace(mlir::Operation *op) && { return std::move(*this).replace(op, op->getResults()); }
  /// As `create`, in place of `results`. Erases `ops`, which are in order; it goes at the last.
  OpKind replace(llvm::ArrayRef<mlir::Operation *> ops, mlir::ValueRange results) &&;

  llvm::SmallVector<mlir::Location> sources;
  Dims domain;
  llvm::SmallVector<mlir::Value> operands;
  llvm::SmallVector<mlir::Type> resultTypes;
  std::unique_ptr<mlir::Block> body = std::make_unique<mlir::Block>();
  bool inPlace = false;

  // Of a product or an attention.
  Dim depth;
  llvm::SmallVector<Matrix, 3> factors;  ///< A and the right factors, or Q, K and V.
  std::unique_ptr<mlir::Block> prologue; ///< Or the score region.
  std::optional<Attention> attention;
  Blocks blockScaling;
  std::optional<Chain> chain;
  std::optional<Groups> groups;
  /// For each result of an existing op, the tensor that it appends to, or null.
  llvm::SmallVector<mlir::Value> appendedTo;

private:
  void takeAttention(AttentionOp op);
  void renumberOperands();
  mlir::Operation *createAttention(mlir::OpBuilder &builder, mlir::Location loc,
                                   llvm::ArrayRef<MatrixAttr> matrices) const;
};

/// Splits coordinates where that removes a division, and merges them where that adds none.
OpKind simplifyDomain(OpKind op, const Ranges &ranges);

/// Adds rows ops of one result each, in program order, and reuses an earlier one that is equal.
class SharedRows {
public:
  mlir::Value create(Draft draft, mlir::Operation *before, const Ranges &ranges);

private:
  llvm::SmallVector<mlir::Operation *> created;
};

} // namespace warpsmith::graph
