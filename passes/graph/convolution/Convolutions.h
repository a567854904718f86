// What the passes for models with convolutions share.

#pragma once

#include "passes/graph/fusion/Convolution.h"
#include "passes/graph/rewrite/TensorBuilder.h"

namespace warpsmith::graph {

/// The results of products, and all that is computed from them.
llvm::DenseSet<mlir::Value> findComputedTensors(mlir::Block &body);

/// Builds no view that would change nothing.
struct ViewBuilder : TensorBuilder {
  using TensorBuilder::TensorBuilder;

  Value reshape(Value x, llvm::ArrayRef<Dim> shape);
  Value permute(Value x, llvm::ArrayRef<int64_t> permutation);
  /// A copy of `op` with other operands, and a result of another shape.
  mlir::Operation *rebuild(mlir::Operation *op, mlir::ValueRange operands,
                           llvm::ArrayRef<Dim> shape);
  /// The columns of all the matrices of a right factor, as the rows of one.
  Value stackFilters(Value rightFactor);
  /// The inverse, for a factor of this shape.
  Value unstackFilters(Value filters, llvm::ArrayRef<Dim> shape);
};

} // namespace warpsmith::graph
