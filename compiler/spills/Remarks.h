// What can be wrong with a kernel, other than its figures. Each remark reads `CODE: words`, and the
// gate pins the codes.

#pragma once

#include "compiler/spills/Survey.h"

namespace warpsmith::spills {

constexpr std::string_view emptyCode = "empty";

/// Takes what only ptxas's log tells, which for Warpsmith's own kernels is in the manifest.
void addReport(Measurement &kernel, const runtime::KernelResources &reported);

/// Gives each warning in ptxas's `log` to the kernels that it names or, if none, to all of
/// `kernels`, which are of one module. `program` is what was assembled.
void addWarnings(std::string_view log, const binary::Program &program,
                 std::span<Measurement *const> kernels);

/// A cubin does not record that ptxas ignored a launch bound, but the PTX beside it shows the
/// bound.
void addIgnoredBounds(const Source &source, std::span<Measurement> kernels);

/// Adds what the kernel's figures and code show: that it cannot launch, is empty, and so on.
void addOwnRemarks(Measurement &kernel, const Target &target);

} // namespace warpsmith::spills
