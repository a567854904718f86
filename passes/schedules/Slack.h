// Works out how exact each op of a scalar body must be. docs/reference/numerics.md has the rules.

#pragma once

#include "dialects/graph/OpKinds.h"

namespace warpsmith::schedules {

/// The error that a value may have, because a later rounding to 16 bits hides it.
enum class Slack : uint8_t {
  None,
  /// A few units in the last place of an f32.
  Fine,
  /// About one in the last place of an f16, as long as no sum on the way can cancel. The model
  /// computes in f32 and then casts, so it may count on what such a sum leaves.
  CoarseFactor,
  /// The same anywhere. The model's own tensors have 16 bits.
  Coarse,
};

class SlackAnalysis {
public:
  explicit SlackAnalysis(mlir::Block &body);

  Slack slackOf(mlir::Operation *op) const { return slacks.lookup(op); }
  /// A float is NaN or at least this, which is -inf if nothing is known.
  double leastOf(mlir::Value value) const;

private:
  double findLeast(mlir::Operation *op) const;
  Slack allowedBy(mlir::OpOperand &use) const;

  llvm::DenseMap<mlir::Operation *, Slack> slacks;
  llvm::DenseMap<mlir::Value, double> leasts;
};

/// The row sum of a softmax's exponentials, if they are only summed and divided by that sum.
/// Each is then at most 1, and the sum is at least 1.
graph::RowReduceOp findSoftmaxSum(mlir::Operation *exponential);

} // namespace warpsmith::schedules
