// The parts of `--graph-merge-siblings`.

#pragma once

#include "passes/graph/rewrite/TensorBuilder.h"

namespace warpsmith::graph {

/// The constant, if it has its data, in whole bytes, and only one use; or null. A weight that is
/// used elsewhere too would be stored twice.
ConstantOp getOwnConstant(mlir::Value tensor);

/// A new constant that joins such constants along an axis.
ConstantOp concatenate(TensorBuilder &builder, llvm::ArrayRef<ConstantOp> parts, size_t axis);

/// The weights of a product of matrices, which nothing else uses.
struct OwnWeights {
  static std::optional<OwnWeights> of(DotOp dot);

  ConstantOp constant;
  bool isTransposed;
};

/// The columns of all, which must be stored alike, side by side.
OwnWeights joinWeights(TensorBuilder &builder, llvm::ArrayRef<OwnWeights> parts);

/// Joins the integer products of one left factor, with the maps that scale and requantise them.
/// Returns the joined weights.
llvm::SmallVector<ConstantOp> mergeIntegerSiblings(mlir::Block &body);

} // namespace warpsmith::graph
