// Finds the floats that decide something: those that are compared, floored or made integers. There
// the last bit matters, so docs/reference/numerics.md gives them rules of their own.

#pragma once

#include "dialects/graph/GraphOps.h"

namespace warpsmith::graph {

/// On the `arith.truncf` that rounds a deciding tensor. Nothing in front of it is approximated.
inline constexpr llvm::StringLiteral decidesAttr = "graph.decides";

/// Whether the last bit of a float operand can change the scalar op's result by much. A test for
/// NaN does not count.
bool isDecision(mlir::Operation &op);

/// The scalars of a body that reach an operand of an op that `isSought`.
llvm::DenseSet<mlir::Value> findScalarsBehind(mlir::Block &block,
                                              llvm::function_ref<bool(mlir::Operation &)> isSought);

/// The tensors whose elements reach an operand of a scalar op of `map` that `isSought`.
llvm::SmallVector<mlir::Value>
findInputsBehind(MapOp map, llvm::function_ref<bool(mlir::Operation &)> isSought);

/// The float tensors from which the operands of such ops are computed, back to the nearest product.
llvm::DenseSet<mlir::Value> findFloatsBehind(mlir::Block &body,
                                             llvm::function_ref<bool(mlir::Operation &)> isSought);

} // namespace warpsmith::graph
