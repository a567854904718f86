// Lets key/value caches grow in the caller's buffers. dialects/graph/Caches.h shows the result.

#pragma once

#include "dialects/graph/Caches.h"
#include "dialects/graph/OpKinds.h"

namespace warpsmith::graph {

/// Before planning: finds the caches, and gives their inputs and outputs room to spare. Fails, with
/// a diagnostic, if the length is to be in device memory and cannot.
mlir::LogicalResult widenCaches(mlir::func::FuncOp model, bool deviceLength);

/// For a kernel as it was emitted, the origin and the extents of its domain, less any positions
/// that the caches it fills already have.
std::pair<Dims, Dims> findNewPositions(RowsOp op);

/// On the kernels as they were emitted: those that fill caches pass over what is there already.
void skipCachedPositions(mlir::func::FuncOp model);

/// A product stores only the new positions of a cache. This adds the kernels that copy the old
/// ones, which have nothing to do when the caches grow in place.
void copyPasts(mlir::func::FuncOp model);

} // namespace warpsmith::graph
