// Spreads independent jobs over the machine's cores.

#pragma once

#include <cstddef>
#include <functional>

namespace warpsmith {

/// A container may be confined to a few of its host's cores.
size_t usableCores();

/// Calls `job` with each index below `count`. If jobs throw, the rest are not started, and the
/// exception of the lowest index is thrown here.
void parallelFor(size_t count, const std::function<void(size_t)> &job);

} // namespace warpsmith
