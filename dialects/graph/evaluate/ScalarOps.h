// What the scalar `arith` and `math` ops, and reductions, mean to the reference evaluator.
//
// Integers wrap at their width. Dividing one by zero, which a check has reported by then, gives 0.
// A float becomes an integer by saturating, with 0 for NaN. Casts to a float type round to it.

#pragma once

#include "dialects/graph/evaluate/Array.h"

#include <functional>

namespace warpsmith::graph {

/// How precisely float arithmetic is carried out.
enum class Arithmetic : uint8_t {
  Float64, ///< Whatever the type: the reference that kernels are judged by.
  OwnType, ///< Rounded after each op, as a device would.
};

/// Takes as many operands as its op has.
using ScalarFunction = std::function<Scalar(const Scalar *operands)>;

/// Null for an op that is not known.
ScalarFunction getScalarFunction(mlir::Operation *op, Arithmetic arithmetic = Arithmetic::Float64);

/// What reducing nothing gives, in a compute type.
Scalar getIdentity(ReduceKind kind, mlir::Type type);

/// One step of a reduction.
Scalar combine(ReduceKind kind, bool isFloat, Scalar a, Scalar b);

/// What an element of `type` holds after a scatter has overwritten it, or combined it, with
/// `given`.
Scalar update(std::optional<ReduceKind> kind, mlir::Type type, Scalar held, Scalar given);

/// A block of scalar ops, decoded once to be run on many elements.
class ScalarProgram {
public:
  /// Fails with a diagnostic on an op that is not known.
  static mlir::FailureOr<ScalarProgram> compile(mlir::Block &block,
                                                Arithmetic arithmetic = Arithmetic::Float64);

  /// The operands of the block's terminator, valid until the next run.
  llvm::ArrayRef<Scalar> run(llvm::ArrayRef<Scalar> arguments);

  /// Fills `result` with the one yielded value, at each position of the equally long `arguments`.
  /// Fails, with its message as a diagnostic, at the first `graph.check` that does not hold.
  mlir::LogicalResult runOnAll(llvm::ArrayRef<const Array *> arguments, Array &result);

private:
  struct Step {
    ScalarFunction function;
    std::array<unsigned, 3> operands;
  };

  std::vector<Step> steps;
  /// Each with the number of its step.
  llvm::SmallVector<std::pair<CheckOp, size_t>> checks;
  llvm::SmallVector<unsigned> yielded;
  /// The arguments, then the result of each step, then the yielded values.
  std::vector<Scalar> slots;
};

} // namespace warpsmith::graph
