// The part of a rows op's domain that a cache does not hold yet.

#pragma once

#include "dialects/graph/OpKinds.h"

namespace warpsmith::graph {

/// Its origin and extents, before `--graph-skip-cached-positions`. Without a cache it is the whole.
std::pair<Dims, Dims> findNewPositions(RowsOp op);

} // namespace warpsmith::graph
