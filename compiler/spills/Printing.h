// How a measurement reads, in words and in JSON. A figure that cannot be known is `unknown`, one
// that was not measured is `-`, and both are null in JSON.

#pragma once

#include "compiler/report/Json.h"
#include "compiler/spills/Survey.h"

namespace warpsmith::spills {

std::string printFigure(std::optional<int64_t> figure);
std::string printOptional(std::optional<int64_t> figure);
/// Stores and loads: `56/64`, or `0`.
std::string printMoved(const binary::Moved &moved);
/// The same, `unknown`, or with those into shared memory: `0+56/64s`.
std::string printSpills(const Measurement &kernel);
/// `512`, or `512+?` when the dynamic part is unknown.
std::string printShared(const Measurement &kernel);
/// `2`, or `<=2` when the dynamic shared memory is unknown.
std::string printBlocks(const Measurement &kernel);

/// What the figures were read from: `machine code`, `PTX`, or with another target, `PTX for sm_80`.
std::string printReading(const Measurement &kernel, const Target &target);
/// The same for all of a survey's kernels: `machine code and PTX`.
std::string printReadings(const Survey &survey);

/// The kernel's remarks, and lines for its spills into shared memory and its unknown figures.
std::vector<std::string> notesOn(const Measurement &kernel);

/// One row per kernel, then their notes.
std::string printKernelTable(const Survey &survey);

report::Json kernelJson(const Measurement &kernel);
report::Object kernelMembers(const Measurement &kernel);
/// The members that say what a survey is: its target, ptxas and card.
report::Object surveyJson(const Survey &survey);

} // namespace warpsmith::spills
