// Selecting rows or columns commutes with maps, so it can move up to where they come from.

#pragma once

#include "passes/graph/rewrite/TensorBuilder.h"
#include "passes/graph/weights/Dequantization.h"

namespace warpsmith::graph {

/// The first tensor at or above this one that is not a view, with the views in between.
Ingredient peelViews(mlir::Value tensor);

/// Makes the same selection from several tensors, and each only once.
class Selection {
public:
  /// Selects from `viewed`, whose element at each point is `source`.
  using Leaf = std::function<mlir::Value(mlir::Value viewed, const TensorElement &source)>;

  Selection(const Ranges &symbols, Leaf leaf) : symbols(symbols), leaf(std::move(leaf)) {}

  /// Makes the selection pass through the maps that follow `tensor`, with only views between.
  void passThroughMapsAfter(mlir::Value tensor);
  mlir::Value apply(TensorBuilder &builder, mlir::Value tensor);

private:
  struct Known {
    TensorElement source;
    Dims shape;
    mlir::Value selected;
  };

  const Ranges &symbols;
  Leaf leaf;
  llvm::DenseSet<mlir::Operation *> passed;
  llvm::SmallVector<Known, 0> known;
};

} // namespace warpsmith::graph
