// What can be wrong with a kernel, other than its figures. Each remark reads `CODE: words`, and the
// gate pins the codes.

#pragma once

#include "compiler/ptxas/Report.h"
#include "compiler/spills/Survey.h"

namespace warpsmith::spills {

constexpr std::string_view emptyCode = "empty";

/// Takes what only ptxas's log tells, which for Warpsmith's own kernels is in the manifest.
void addReport(Measurement &kernel, const runtime::KernelResources &reported);

using RemarksBySymbol = std::map<std::string, std::vector<std::string>, std::less<>>;

/// What ptxas said of each entry and, in code that is yet to be linked, of each other function.
/// A warning goes to those that reach the function that it names or, if it names none, to all.
RemarksBySymbol findRemarks(const binary::Program &program, std::string_view log,
                            const ptxas::Report &report);

/// Whether the remark's code comes only from ptxas's log, and never from reading machine code.
bool isFromLog(std::string_view remark);

/// Whether it is a warning that only repeats the spills or the stack, as under -warn-spills.
bool repeatsFigure(std::string_view remark);

/// Gives a kernel that was read from machine code what ptxas said when it built that. What the
/// machine code shows by itself keeps its code, so that a pin holds with and without the log.
void addBuildRemarks(Measurement &kernel, std::span<const std::string> remarks);

/// The cubin's kernels. Whether one that was built with -G is empty is judged by its PTX.
std::vector<binary::Kernel> readKernelsAndPtx(const binary::Program &program);

/// A cubin does not record that ptxas ignored a launch bound, but the PTX beside it shows the
/// bound.
void addIgnoredBounds(const Source &source, std::span<Measurement> kernels);

/// Adds what the kernel's figures and code show: that it cannot launch, is empty, and so on.
void addOwnRemarks(Measurement &kernel, const Target &target);

} // namespace warpsmith::spills
