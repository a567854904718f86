// Tells a model's activations from its weights, and both from arithmetic on positions and masks.

#pragma once

#include "dialects/graph/GraphOps.h"

#include "llvm/ADT/StringSet.h"

namespace warpsmith::graph {

/// The operands whose elements an op passes on unchanged.
mlir::ValueRange getMovedOperands(mlir::Operation *op);

/// Whether the map only adds and multiplies, as biases, scales and rotations do.
bool isLinear(MapOp map);

/// The same values, stored as another type.
MapOp createCopy(mlir::OpBuilder &builder, mlir::Value tensor, mlir::Type element);

/// An outer product does not count, as it never reaches the tensor cores.
bool isF32MatrixProduct(mlir::Operation *op);

class TensorRoles {
public:
  explicit TensorRoles(mlir::func::FuncOp model);

  bool isActivation(mlir::Value tensor) const { return activations.contains(tensor); }
  /// An f32 product that multiplies no positions or counts, which 16 bits would not hold.
  bool isNarrowable(mlir::Operation *op) const;
  /// Either product of an attention over an f32 cache. Its extents tell, so the two never differ.
  bool attendsToCache(mlir::Operation *product) const;
  /// A product, or one that has only been moved, biased, scaled or rotated since.
  bool isProjection(mlir::Value tensor) const { return projections.contains(tensor); }

private:
  void classify(mlir::Operation *op, mlir::Value result);

  /// Samples are pixels or sound: integer inputs of up to 16 bits, until they become floats.
  llvm::DenseSet<mlir::Value> activations, samples, counted, projections;
  llvm::StringSet<> cacheLengths;
};

} // namespace warpsmith::graph
