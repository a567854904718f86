// Lets a hand-written kernel compete only once it has passed the oracle.

#pragma once

#include "compiler/pipeline/Kernels.h"

namespace warpsmith {

/// Simulates each hand-written contender that no tuning record vouches for. One that is wrong,
/// faults or is too large to simulate is disqualified, with a warning.
void admitCustomKernels(Session &session, KernelCompiler &compiler, KernelFamily &family);

} // namespace warpsmith
