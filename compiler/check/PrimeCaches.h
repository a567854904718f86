// Fills drawn key/value caches with what the model itself would have left in them. A trained
// decoder rests most of its attention on the first position. With random keys it finds no such
// position, and multiplies each rounding error many times over.

#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "support/HostTensor.h"

namespace warpsmith::check {

/// Whether some output is an input with more appended, whatever its sizes.
bool mayHaveCaches(mlir::func::FuncOp model);

/// Runs `model` in float64 on a drawn prompt with no past, and copies the caches that it returns to
/// the first positions of those in `inputs`. Changes nothing if the model cannot run like that.
void primeCaches(mlir::func::FuncOp model, std::span<HostTensor> inputs, uint64_t seed);

} // namespace warpsmith::check
