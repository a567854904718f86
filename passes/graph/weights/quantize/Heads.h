// Finds the weights whose rounding errors reach a model's results most directly.

#pragma once

#include "dialects/graph/GraphOps.h"

namespace warpsmith::graph {

/// The products that turn a network's features into scores, such as a language model's logits. They
/// follow other products, no product follows them, and none takes rows of their width.
llvm::DenseSet<mlir::Operation *> findHeads(mlir::Block &body);

} // namespace warpsmith::graph
