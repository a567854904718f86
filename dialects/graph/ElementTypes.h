// From MLIR's element types to those of bundles and host tensors.

#pragma once

#include "support/ElementType.h"

#include "mlir/IR/Types.h"

namespace warpsmith {

/// Nothing for a type that tensors at rest cannot have.
std::optional<ElementType> toElementType(mlir::Type type);

} // namespace warpsmith
