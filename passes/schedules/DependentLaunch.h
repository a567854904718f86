// Programmatic dependent launch, for every schedule alike: a kernel starts under the one before it,
// sets itself up and asks for its weights, and only then waits.

#pragma once

#include "passes/schedules/KernelBuilder.h"

namespace warpsmith::schedules {

/// Edits a finished kernel, if the target has the feature. One that needs an idle card only lets
/// the next start early.
void overlapWithEarlierKernels(KernelBuilder &kernel, const Problem &problem, bool needsIdleCard);

/// The same for two equal ops exactly when that edit is.
std::string describeOverlap(graph::OpKind op, const Target &target);

} // namespace warpsmith::schedules
