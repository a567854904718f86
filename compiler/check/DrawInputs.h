// Seeded inputs that make sense for a model: ids within their table, masks with live positions.

#pragma once

#include "compiler/trial/Substance.h"
#include "dialects/graph/evaluate/Evaluate.h"
#include "runtime/Manifest.h"
#include "support/HostTensor.h"

namespace warpsmith::check {

/// Values for the dynamic dimensions, the best first: small odd sizes, or the nearest that their
/// ranges and the model's constraints allow. `model` is the graph as imported, and `manifest` what
/// it was compiled to.
std::vector<graph::SymbolValues> chooseSizes(mlir::func::FuncOp model,
                                             const runtime::Manifest &manifest);

/// How integers are drawn. The later styles are tried if the model faults on the earlier ones.
enum class Integers : uint8_t { Usual, AwayFromZero, Few, Least, Other };

struct Style {
  /// Nothing for the standard normal distribution.
  std::optional<trial::Spread> floats;
  Integers integers = Integers::Usual;
};

/// Inputs for `model`, in the types that `planned` takes.
std::vector<HostTensor> fillInputs(mlir::func::FuncOp model, mlir::func::FuncOp planned,
                                   const graph::SymbolValues &sizes, uint64_t seed, Style style);

} // namespace warpsmith::check
