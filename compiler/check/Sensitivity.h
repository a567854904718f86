// Estimates how far rounding alone can move a model's outputs. A deep model amplifies each tensor's
// rounding error, so the total can exceed one kernel's budget although every kernel is correct.

#pragma once

#include "compiler/check/Oracle.h"

namespace warpsmith::check {

/// What `reference` gives if each tensor that it computes has two bits fewer than its type, and so
/// four times its rounding error. Products count as having at most `productBits`. Empty if the
/// model then faults.
Arrays evaluateCoarsely(mlir::func::FuncOp reference, mlir::func::FuncOp planned,
                        std::span<const HostTensor> inputs, int productBits);

/// Widens `budget` just enough for `coarse` to pass, up to its cap.
trial::Budget widenFor(trial::Budget budget, const graph::Array &coarse,
                       const graph::Array &reference);

} // namespace warpsmith::check
