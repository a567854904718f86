// Takes a block-scaled product's scales from a stage of shared memory into tensor memory.
//
// They lie row by row, as other kernels write them, and tcgen05.cp cannot interleave rows as the
// tensor cores want. So a warpgroup loads them, and each warp stores its quarter's copy.

#pragma once

#include "passes/schedules/matmul/MatmulPlan.h"

namespace warpsmith::schedules {

/// A stage holds this much of each row of codes, which has 16 scales at most.
inline constexpr int scaledStageBytes = 128;

/// The left and the right operand's scales for a few stages, in at most `words` of each lane.
tile::TmemRingType ringOfScales(const MatmulPlan &plan, int words);

/// Fills `scales` from `factors`, for one tile of the result.
void moveScales(KernelBuilder &kernel, const MatmulPlan &plan, Ring factors, Ring scales);

} // namespace warpsmith::schedules
