// Matches what the user asked for, with `--force` and `--candidate`, to the ops of a model.

#pragma once

#include "compiler/arbiter/CustomKernel.h"
#include "compiler/arbiter/Force.h"

namespace warpsmith::arbiter {

/// Null if none applies. A force that names its op beats one that does not, and a later one beats
/// an earlier.
const Force *forceFor(llvm::ArrayRef<Force> forces, llvm::ArrayRef<CustomKernel> customs,
                      graph::OpKind op);

/// Fails, with a diagnostic, on a force that names no schedule, kernel or op of `model`, and on a
/// hand-written kernel that is for none of its ops.
mlir::LogicalResult checkRequests(llvm::ArrayRef<Force> forces,
                                  llvm::ArrayRef<CustomKernel> customs, mlir::func::FuncOp model);

} // namespace warpsmith::arbiter
