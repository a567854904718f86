// Copies an op-kind's scalar arithmetic into a kernel, under the project's numerical rules.

#pragma once

#include "dialects/graph/ScalarConstants.h"
#include "passes/schedules/Slack.h"

#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace warpsmith::schedules {

class ScalarCode {
public:
  explicit ScalarCode(mlir::Block &body) : analysis(body) {}

  /// A copy of `op` on `operands`. Where the op has slack it may lose last bits, but it keeps its
  /// range and its sign. A division of integers by zero, which a check reports, gives zero.
  mlir::Value copy(mlir::ImplicitLocOpBuilder &builder, mlir::Operation *op,
                   mlir::ValueRange operands) const;

private:
  bool mayApproximate(mlir::Operation *op) const;
  bool mayContract(mlir::Operation *op) const;
  mlir::Value approximateExp(mlir::ImplicitLocOpBuilder &builder, mlir::Operation *op,
                             mlir::Value x) const;
  mlir::Value approximateQuotient(mlir::ImplicitLocOpBuilder &builder, mlir::Value divisor,
                                  mlir::Value x, mlir::Value y) const;

  SlackAnalysis analysis;
};

mlir::Value times(mlir::ImplicitLocOpBuilder &builder, mlir::Value x, double factor);
/// The hardware's instruction, which is within two units in the last place of an f32.
mlir::Value fastExp2(mlir::ImplicitLocOpBuilder &builder, mlir::Value exponent);
/// `up` if the f32 `x` is smaller than `1 / limit`, `down` if it is larger than `limit`, or else 1.
mlir::Value factorIntoRange(mlir::ImplicitLocOpBuilder &builder, mlir::Value x, double limit,
                            double up, double down);

/// Convert between the type that holds an element and the type that it is computed in.
mlir::Value widen(mlir::ImplicitLocOpBuilder &builder, mlir::Value stored, mlir::Type elementType,
                  mlir::Type computeType);
mlir::Value narrow(mlir::ImplicitLocOpBuilder &builder, mlir::Value computed,
                   mlir::Type storageType);

mlir::arith::AtomicRMWKind combinerOf(graph::ReduceKind kind, mlir::Type type);
/// Of a row reduction or a row scan.
mlir::arith::AtomicRMWKind combinerOf(mlir::Operation *op);
mlir::TypedAttr identityOf(mlir::Operation *op);

} // namespace warpsmith::schedules
