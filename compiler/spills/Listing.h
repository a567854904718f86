// Lists the kernels of the sources that were chosen for a target.

#pragma once

#include "compiler/spills/Survey.h"

namespace warpsmith::spills {

/// A cubin's kernels come with their figures, and a PTX module's with only their symbols. Each has
/// the name that it would have alone. Reads in parallel.
std::vector<Measurement> listKernels(std::span<const Choice> choices);

} // namespace warpsmith::spills
