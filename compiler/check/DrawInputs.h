// Seeded inputs that make sense for a model: ids within their table, masks with live positions.

#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "runtime/Manifest.h"
#include "support/HostTensor.h"

namespace warpsmith::check {

/// `model` is the graph as imported, and `manifest` what it was compiled to. Dynamic dimensions get
/// small odd sizes, or the nearest that their ranges and the model's constraints allow.
std::vector<HostTensor> drawInputs(mlir::func::FuncOp model, const runtime::Manifest &manifest,
                                   uint64_t seed);

} // namespace warpsmith::check
