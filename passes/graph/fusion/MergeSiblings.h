// A rewrite of primitives that comes before planning.

#pragma once

#include "mlir/IR/Attributes.h"
#include "mlir/IR/Block.h"
#include "llvm/ADT/DenseSet.h"

namespace warpsmith::graph {

/// Makes one wide product of those that project the same tensor, as Q, K and V do, and slices it.
/// Returns the data of the joined weights.
llvm::DenseSet<mlir::Attribute> mergeSiblingProducts(mlir::Block &body);

} // namespace warpsmith::graph
