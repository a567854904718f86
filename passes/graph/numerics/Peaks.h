// Proves how large the finite values in a fused model can get, whatever its inputs. A norm bounds
// its result, and the weights after it bound their products, so most of a transformer needs no
// check.

#pragma once

#include "dialects/graph/OpKinds.h"

namespace warpsmith::graph {

class Peaks {
public:
  /// Only constants of up to `mostElements` are read, as biases and gains are.
  explicit Peaks(int64_t mostElements = 1 << 16) : mostElements(mostElements) {}

  /// Op-kinds must be added in program order.
  void add(OpKind op);

  /// For a scalar of an op-kind that was added: no finite value of it has a greater magnitude.
  double of(mlir::Value scalar) const;

private:
  void add(mlir::Block &block, double argument);
  double ofTensor(mlir::Value tensor);
  double ofSums(Product op, double left);
  double ofScalar(mlir::Operation *op);

  int64_t mostElements;
  /// Of scalars and of tensors.
  llvm::DenseMap<mlir::Value, double> peaks;
};

} // namespace warpsmith::graph
