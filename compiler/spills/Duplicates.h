// A build holds one kernel many times: in an object and in each library and program that it went
// into, before and after the device link, and in every file that instantiates its template.

#pragma once

#include "compiler/spills/Survey.h"

namespace warpsmith::spills {

/// Makes one unit of loose PTX files that have the same kernels and each another target. They are
/// builds of one source, whatever their names.
void joinSeparateBuilds(std::span<Source> sources);

/// Of one target's `kernels`, drops those that a better build of the same kernel replaces, and
/// merges those with the same code. Keeps the order of the rest.
void dropDuplicates(std::vector<Measurement> &kernels);

} // namespace warpsmith::spills
