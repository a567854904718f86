// Builds and finds the `graph.check` ops, through which a run reports a fault.

#pragma once

#include "dialects/graph/GraphOps.h"

namespace warpsmith::graph {

/// The checks of an op-kind, in the order in which its kernels and the manifest number them.
llvm::SmallVector<CheckOp> getChecks(mlir::Operation *op);

/// Passes the divisor of each integer division in the map through a check that it is not zero.
/// `before` opens the message.
void checkDivisors(MapOp map, llvm::StringRef before);

bool dividesIntegers(mlir::Operation *op);

/// For a message: "node 'a'", "nodes 'a' and 'b'", or the place in a file.
std::string describeNodes(mlir::Location location);

/// For a message: "input 'ids'", or "the result of node 'a', from input 'ids',".
std::string describeTensor(mlir::Value tensor);

} // namespace warpsmith::graph
