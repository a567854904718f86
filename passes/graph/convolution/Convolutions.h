// The passes for models with convolutions, as a pipeline, and what those passes share.

#pragma once

#include "passes/graph/rewrite/TensorBuilder.h"

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace warpsmith::graph {

/// `--graph-tidy-convolutions`, for a simplified model. It leaves the filters as they are stored.
void buildConvolutionPipeline(mlir::OpPassManager &passes);

inline bool hasWindows(mlir::Block &body) { return !body.getOps<UnfoldOp>().empty(); }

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
