// The float64 reference evaluator, on tensors as .npy files hold them.

#pragma once

#include "dialects/graph/evaluate/Evaluate.h"
#include "support/HostTensor.h"

namespace warpsmith {

/// The model's outputs. Inputs are first rounded to the model's types; float outputs are f64, and
/// are not rounded. Refuses an input that does not convert, and otherwise fails with a diagnostic.
mlir::FailureOr<std::vector<HostTensor>> runOracle(mlir::func::FuncOp model,
                                                   llvm::ArrayRef<HostTensor> inputs);

} // namespace warpsmith
