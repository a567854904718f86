// Finds the embeddings that share their weights with a product.

#pragma once

#include "dialects/graph/GraphOps.h"

namespace warpsmith::graph {

/// The gathers that read a right factor's transpose, as an embedding that is tied to a head does.
llvm::SmallVector<GatherOp> findLookups(mlir::Value matrix);

} // namespace warpsmith::graph
