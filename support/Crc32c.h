// CRC-32C (Castagnoli) by the processor's own instruction, for the checksums of weights.

#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace warpsmith {

/// The checksum of each buffer. Large ones are spread over the cores. With `releasesPages`, the
/// pages of mapped files are released once they have been read.
std::vector<uint32_t> crc32c(std::span<const std::span<const std::byte>> buffers,
                             bool releasesPages = false);

} // namespace warpsmith
