// Block-scaled mma.sync: each row of A and column of B has a scale for every 16 or 32 along k.

#pragma once

#include "simulator/decode/Decoder.h"

namespace warpsmith::sim {

void decodeScaledMma(Decoder &d);

} // namespace warpsmith::sim
