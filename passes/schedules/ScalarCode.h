// Copies an op-kind's scalar arithmetic into a kernel, under the project's numerical rules.

#pragma once

#include "dialects/graph/OpKinds.h"

#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace warpsmith::schedules {

class ScalarCode {
public:
  explicit ScalarCode(mlir::Block &body);

  /// A copy of `op` on `operands`. It may approximate if its error is lost in a later rounding to
  /// 16 bits, and a division of integers by zero gives zero.
  mlir::Value copy(mlir::ImplicitLocOpBuilder &builder, mlir::Operation *op,
                   mlir::ValueRange operands) const;

private:
  bool toleratesError(mlir::OpOperand &use) const;

  llvm::DenseSet<mlir::Operation *> mayApproximate;
};

/// Between the type that holds an element of a tensor and the type that it is computed in.
mlir::Value widen(mlir::ImplicitLocOpBuilder &builder, mlir::Value stored, mlir::Type elementType,
                  mlir::Type computeType);
mlir::Value narrow(mlir::ImplicitLocOpBuilder &builder, mlir::Value computed,
                   mlir::Type storageType);

mlir::arith::AtomicRMWKind combinerOf(graph::RowReduceOp op);
mlir::TypedAttr identityOf(graph::RowReduceOp op);

} // namespace warpsmith::schedules
