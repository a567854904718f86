// A cache's length in device memory, for every schedule alike. What the host would have computed
// from it, the kernel computes. The grid suits the longest cache, and surplus blocks leave.

#pragma once

#include "passes/schedules/KernelBuilder.h"

namespace warpsmith::schedules {

/// Edits a finished kernel, if it depends on the length.
void readLengthOnDevice(KernelBuilder &kernel, const Problem &problem);

} // namespace warpsmith::schedules
