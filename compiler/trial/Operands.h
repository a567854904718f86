// Operands on which to try one op of a fused model, without running the model.

#pragma once

#include "compiler/trial/Substance.h"
#include "dialects/graph/OpKinds.h"
#include "dialects/graph/evaluate/Evaluate.h"

namespace warpsmith::trial {

/// A tensor for the oracle, and the same for the device.
struct Operand {
  graph::Array array;
  std::vector<char> bytes;
};

/// How integers run along a row. The later styles are tried if the op faults on the earlier ones.
enum class Integers : uint8_t { FromZero, FromOne, Alternating, Ones, Zeros };

struct Style {
  /// Nothing for signed values of about 1.
  std::optional<Spread> floats;
  Integers integers = Integers::FromZero;
};

/// Weights are the model's own, and activations are random. Indices and masks decide what a kernel
/// touches and must agree with each other, so they are computed as the model computes them.
mlir::FailureOr<std::vector<Operand>> drawOperands(graph::OpKind op,
                                                   const graph::SymbolValues &symbols, Style style);

} // namespace warpsmith::trial
