// Which products of a graph belong to mixtures of experts, once `--graph-group-experts` has run.

#pragma once

#include "dialects/graph/GraphOps.h"

namespace warpsmith::graph {

struct MixtureProducts {
  explicit MixtureProducts(mlir::Block &body);

  /// Those of which each row keeps one group's columns, and those that score the groups.
  llvm::DenseSet<mlir::Operation *> experts, routers;
};

} // namespace warpsmith::graph
