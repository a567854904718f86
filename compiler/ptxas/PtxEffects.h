// Whether an entry does anything. Unoptimised code keeps its variables on the stack and reaches
// them through generic addresses, so its instructions alone do not tell.

#pragma once

#include "compiler/ptxas/PtxModule.h"

namespace warpsmith::ptxas {

/// False only if `entry` and its callees write nothing but their own stack, and print nothing that
/// they read elsewhere.
bool mayHaveEffect(const PtxModule &module, const PtxEntry &entry);

} // namespace warpsmith::ptxas
