// Holds a device's results against the float64 evaluator: whole models, and kernel by kernel.

#pragma once

#include "compiler/check/Comparison.h"
#include "runtime/HostRun.h"

namespace warpsmith::check {

/// Compares each output with what `imported`, the graph before any pass, gives on `inputs`.
/// `planned` is the graph that was compiled.
std::vector<Comparison> compareOutputs(mlir::func::FuncOp imported, mlir::func::FuncOp planned,
                                       std::span<const HostTensor> inputs,
                                       std::span<const HostTensor> outputs, Budget budget);

struct Divergence {
  const runtime::Operation *operation;
  /// What ran for it: "NAME (CANDIDATE)".
  std::string kernels;
  unsigned result;
  Comparison comparison;
};

/// Runs `model`, and finds the first operation whose results are not what its op-kind gives on the
/// operands that the device itself computed. `planned` must not reuse memory.
std::optional<Divergence> findDivergence(mlir::func::FuncOp planned, const runtime::Model &model,
                                         std::span<const HostTensor> inputs);

} // namespace warpsmith::check
