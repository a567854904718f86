// The safetensors file that holds a bundle's weights: a length, a JSON header, then the data.

#pragma once

#include "runtime/Manifest.h"

namespace warpsmith::runtime {

int64_t byteSize(const Weight &weight);

/// The bytes that come before the data of `weights`, which follows in this order with no gaps.
std::string safetensorsHeader(std::span<const Weight> weights);

/// Finds each weight's data in `file`. Refuses one that is missing, cut short, or of another type
/// or shape.
std::vector<std::span<const std::byte>> findWeights(std::span<const std::byte> file,
                                                    std::span<const Weight> weights);

} // namespace warpsmith::runtime
