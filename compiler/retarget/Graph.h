// Writes what a kernel computes as a model in the graph dialect.

#pragma once

#include "compiler/retarget/read/Fit.h"

#include "mlir/IR/Types.h"

namespace warpsmith::retarget {

/// For f16, bf16 and f32.
mlir::Type typeOf(ElementType type, mlir::MLIRContext *context);

/// The text of an .mlir file. Its inputs and outputs are the description's, dense and in order.
std::string writeGraph(std::span<const Definition> definitions, std::span<const Tensor> tensors);

} // namespace warpsmith::retarget
