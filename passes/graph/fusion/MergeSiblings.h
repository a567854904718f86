// A rewrite of primitives that comes before planning.

#pragma once

#include "mlir/IR/Block.h"

namespace warpsmith::graph {

/// Makes one wide product of those that project the same tensor, as Q, K and V do, and slices it.
void mergeSiblingProducts(mlir::Block &body);

} // namespace warpsmith::graph
