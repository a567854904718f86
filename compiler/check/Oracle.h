// Compares a device's results with the float64 evaluator: whole models, and kernel by kernel.

#pragma once

#include "compiler/trial/Comparison.h"
#include "dialects/graph/evaluate/Evaluate.h"
#include "runtime/HostRun.h"

namespace warpsmith::check {

using Arrays = llvm::SmallVector<graph::Array, 1>;

/// What `reference`, a graph before any pass, gives on `inputs`. `planned` is the graph that was
/// compiled, whose types the inputs and outputs have.
Arrays evaluateReference(mlir::func::FuncOp reference, mlir::func::FuncOp planned,
                         std::span<const HostTensor> inputs,
                         graph::OpKindEvaluator evaluateKind = graph::evaluateOpKind);
Arrays decodeOutputs(mlir::func::FuncOp planned, std::span<const HostTensor> outputs);

struct Divergence {
  const runtime::Operation *operation;
  /// The kernels that ran for it: "NAME (CANDIDATE)".
  std::string kernels;
  unsigned result;
  trial::Comparison comparison;
};

/// Runs `model`, and finds the first operation whose results are not what its op-kind gives on the
/// operands that the device itself computed. `planned` must not reuse memory. Finds nothing
/// in a model with control ops, whose intermediates do not outlive the run.
std::optional<Divergence> findDivergence(mlir::func::FuncOp planned, const runtime::Model &model,
                                         std::span<const HostTensor> inputs);

} // namespace warpsmith::check
