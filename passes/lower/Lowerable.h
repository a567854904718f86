// What `tile-to-nvvm` needs of a kernel beyond its being valid.

#pragma once

#include "dialects/tile/TileOps.h"

namespace warpsmith::lower {

/// Reports the first op that its target lacks, that has no place in shared memory, or that no
/// kernel can hold.
mlir::LogicalResult checkLowerable(tile::KernelOp kernel);

} // namespace warpsmith::lower
