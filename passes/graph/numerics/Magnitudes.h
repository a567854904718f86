// How large the elements of a model's f32 tensors are, as far as its constants tell. An f16 loses
// bits below 2^-14, which harms a product only if a whole factor is about that small.

#pragma once

#include "dialects/graph/GraphOps.h"

#include <cmath>

namespace warpsmith::graph {

/// The least f16 that has all its bits.
inline constexpr double leastNormalF16 = 0x1p-14;

/// Of the finite elements of a constant.
struct Magnitude {
  double largest = 0, leastNonzero = INFINITY, rootMeanSquare = 0;
};

class Magnitudes {
public:
  explicit Magnitudes(mlir::func::FuncOp model);

  /// For an f32 constant that has its data.
  Magnitude measure(ConstantOp constant);

  /// The size that a norm, a bias or a table gives the tensor's elements, carried through the
  /// weights since. It is 0 if the tensor shrinks with the model's inputs.
  double typicalOf(mlir::Value tensor) const { return typical.lookup(tensor); }

private:
  double estimate(mlir::Operation *op);
  double estimateMap(MapOp map);

  llvm::DenseMap<mlir::Operation *, Magnitude> measured;
  llvm::DenseMap<mlir::Value, double> typical;
  /// Reductions, and what is computed from nothing else that varies.
  llvm::DenseSet<mlir::Value> statistics;
  /// Sigmoids, as tensors and as scalars. One can be tiny itself, but is taken to keep the size of
  /// a tensor that it multiplies.
  llvm::DenseSet<mlir::Value> gates;
};

} // namespace warpsmith::graph
