// Lets a hand-written kernel compete only once it has passed the oracle.

#pragma once

#include "compiler/pipeline/Kernels.h"

namespace warpsmith {

/// Simulates each hand-written contender at the ends of its ranges, unless a tuning record has
/// verified it. One that is wrong or faults is disqualified, and one that is too large to simulate
/// keeps only the sizes that were verified. Both give a warning.
void admitCustomKernels(Session &session, KernelCompiler &compiler, KernelFamily &family);

} // namespace warpsmith
