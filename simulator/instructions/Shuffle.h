// Which lane a shfl reads.

#pragma once

#include <cstdint>
#include <optional>

namespace warpsmith::sim {

enum ShuffleMode { Up, Down, Butterfly, Index };

/// The lane to read from, unless it is outside the segment that `control` describes.
std::optional<int> shuffleSource(int mode, int lane, int operand, uint32_t control);

} // namespace warpsmith::sim
