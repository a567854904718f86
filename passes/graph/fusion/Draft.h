// An op-kind under construction: its parts, free to be edited before they become an op.

#pragma once

#include "dialects/graph/OpKinds.h"
#include "passes/graph/fusion/IndexMaps.h"

namespace warpsmith::graph {

struct Draft {
  struct Matrix : Strided {
    unsigned operand;
  };

  Draft() = default;
  /// Takes the blocks out of `op`, which must then be erased or replaced.
  explicit Draft(OpKind op);

  /// The operand's number.
  unsigned addOperand(mlir::Value tensor);
  /// The body, and the prologue if there is one.
  llvm::SmallVector<mlir::Block *, 2> blocks() const;
  bool isProduct() const { return !factors.empty(); }

  /// Drops unused scalars and operands, numbers the operands in order of use, and creates the
  /// simplest op-kind that can hold the rest.
  OpKind create(mlir::OpBuilder &builder) &&;
  /// As `create`, in place of `op`.
  OpKind replace(mlir::Operation *op) &&;

  llvm::SmallVector<mlir::Location> sources;
  Dims domain;
  llvm::SmallVector<mlir::Value> operands;
  llvm::SmallVector<mlir::Type> resultTypes;
  std::unique_ptr<mlir::Block> body = std::make_unique<mlir::Block>();
  bool inPlace = false;

  // Of a product.
  Dim depth;
  llvm::SmallVector<Matrix, 3> factors; ///< A comes first.
  std::unique_ptr<mlir::Block> prologue;

private:
  void renumberOperands();
};

} // namespace warpsmith::graph
