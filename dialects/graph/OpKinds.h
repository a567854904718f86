// The op-kinds: what a model consists of after fusion. Each becomes one kernel.

#pragma once

#include "dialects/graph/GraphOps.h"

#include "mlir/Interfaces/InferTypeOpInterface.h"

namespace warpsmith::graph {

/// Where a `graph.load` or `graph.store` goes.
struct Address {
  unsigned tensor = 0; ///< The number of the operand, or of the result.
  Dim offset;
  mlir::Value extra; ///< Added to the offset, if not null.
  Dims guards;       ///< All must be non-negative.
  mlir::Value mask;  ///< Must be true, if not null.

  bool isUnconditional() const { return guards.empty() && !mask; }
};

class RowsOp;
class MatmulOp;
class FusedRegionOp;
class GatedOp;
class AttentionOp;
class RecurrenceOp;
class FourierOp;

} // namespace warpsmith::graph

#include "dialects/graph/OpKindInterfaces.h.inc"

#define GET_OP_CLASSES
#include "dialects/graph/OpKinds.h.inc"

namespace warpsmith::graph {

/// The expressions that an op of a scalar body holds: its offset or value, then its guards.
Dims getExpressions(mlir::Operation *bodyOp);

/// Replaces every expression of the ops in `block`.
void rewriteExpressions(mlir::Block &block, llvm::function_ref<Dim(const Dim &)> rewrite);

/// What all op-kinds must satisfy. `arguments` are those of the body.
mlir::LogicalResult verifyOpKind(OpKind op, size_t leastRank, mlir::TypeRange arguments);

/// Whether an expression over `rank` coordinates has a form that a guard of an attention may take.
bool isBandEdge(const Dim &guard, unsigned rank);

/// Whether a scalar is the argument of an attention's body that has a query's log-sum-exp.
bool isLogSumExp(mlir::Value scalar);

/// Whether the order in which elements are combined can change the result.
inline bool dependsOnOrder(ReduceKind kind, mlir::Type element) {
  return mlir::isa<mlir::FloatType>(element) &&
         (kind == ReduceKind::Sum || kind == ReduceKind::Prod);
}

/// Tells which ops of an op-kind's body do the same thing all along a row.
class RowUniformity {
public:
  explicit RowUniformity(OpKind op);

  /// True of row reductions, and of what uses neither the last coordinate, an accumulator, a scan
  /// nor a value that does. The stores of an in-place op are never uniform.
  bool isRowUniform(mlir::Operation *op) const { return uniform.contains(op); }
  bool isRowUniform(mlir::Value value) const {
    return isLogSumExp(value) || isRowUniform(value.getDefiningOp());
  }
  /// If not, the op has nothing to do for an empty row, and must not load for one either.
  bool storesPerRow() const { return llvm::any_of(uniform, llvm::IsaPred<StoreOp>); }

private:
  llvm::DenseSet<mlir::Operation *> uniform;
};

} // namespace warpsmith::graph
