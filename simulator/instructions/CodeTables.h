// The value of each byte that a block-scaled product takes as a code or as a scale.

#pragma once

#include "simulator/ptx/Type.h"

#include <array>

namespace warpsmith::sim {

using CodeTable = std::array<float, 256>;

/// `type` is E4M3, E5M2 or E2M1, and each code takes `bits`.
const CodeTable &tableOfCodes(Type type, int bits);

/// UE8M0, or else UE4M3.
const CodeTable &tableOfScales(bool areExponents);

} // namespace warpsmith::sim
