// What a block may use when several share an SM.

#pragma once

#include "arch-tables/Target.h"

#include <optional>

namespace warpsmith::schedules {

/// What each thread of a producer keeps when it gives the rest to the consumers.
inline int registersOfProducer(int consumerWarps) { return consumerWarps > 8 ? 32 : 40; }

/// For each thread; or, when one warpgroup keeps only `producerRegisters`, for each of the others.
int registerBudget(int blockWarps, int blocksPerSm, std::optional<int> producerRegisters = {});

int64_t sharedBudget(const Target &target, int blocksPerSm);

} // namespace warpsmith::schedules
