// The parts of `--graph-simplify`. Each takes an op whose operands are already simplified, and
// returns what should replace it, or null. New ops are simplified in their turn.

#pragma once

#include "dialects/graph/Model.h"
#include "passes/graph/rewrite/TensorBuilder.h"

#include <unordered_map>

namespace warpsmith::graph {

/// What the model's attributes say of its symbols.
struct Facts {
  explicit Facts(mlir::func::FuncOp model)
      : ranges(getRanges(model)), requirements(getRequirements(model)) {}

  bool provablyAtMost(const Dim &a, const Dim &b) const;

  Ranges ranges;
  llvm::SmallVector<RequireAttr> requirements;
};

/// Also turns gathers and scatters whose indices only count into views. Null for any other op.
mlir::Value simplifyView(TensorBuilder &builder, mlir::Operation *op, const Facts &facts);

/// The value of every element, for the tensors in which all are the same.
using Splats = llvm::DenseMap<mlir::Value, Scalar>;

/// May also change `map` in place. `readsInputs` says whether it depends on the inputs' values.
mlir::Value simplifyMap(TensorBuilder &builder, MapOp map, const Splats &splats, bool readsInputs);

/// Spells a triangular or banded constant as a comparison of coordinates.
mlir::Value recoverMask(TensorBuilder &builder, ConstantOp constant);

/// Finds the earlier constant that a constant repeats, as it is or transposed.
class WeightPool {
public:
  mlir::Value share(TensorBuilder &builder, ConstantOp constant);

private:
  std::unordered_multimap<size_t, ConstantOp> byFingerprint;
};

/// Evaluates `root` and the ops behind it, into a constant. Null if one of them has a fault.
mlir::Value foldSubgraph(TensorBuilder &builder, mlir::Operation *root);

/// Evaluates the ops that do not depend on the model's inputs, where that pays.
class ConstantFolder {
public:
  /// Must see every op that stays, in order.
  mlir::Value fold(TensorBuilder &builder, mlir::Operation *op, const Facts &facts);
  /// Whether the values of the model's inputs reach an op whose operands `fold` has seen.
  bool readsInputs(mlir::Operation *op) const { return !getOrigin(op); }

private:
  /// Of a value that does not depend on the values of inputs.
  struct Origin {
    /// It has no symbols in it, so it can be evaluated now.
    bool isStatic = true;
    bool usesIota = false;
    /// Of the constants that it is computed from.
    double sourceBytes = 0;
    /// The elements and multiplications that evaluating it takes.
    double work = 0;
  };

  std::optional<Origin> getOrigin(mlir::Operation *op) const;
  static bool pays(mlir::Operation *op, const Origin &origin);

  llvm::DenseMap<mlir::Value, Origin> origins;
};

} // namespace warpsmith::graph
