// How a measurement reads, in words and in JSON. A figure that was not measured is `-` or null.

#pragma once

#include "compiler/report/Json.h"
#include "compiler/spills/Survey.h"

namespace warpsmith::spills {

/// Stores and loads: `56/64`, or `0`.
std::string printSpills(const Measurement &kernel);
/// `512`, or `512+?` when the dynamic part is unknown.
std::string printShared(const Measurement &kernel);
/// `2`, or `<=2` when the dynamic shared memory is unknown.
std::string printBlocks(const Measurement &kernel);
std::string printOptional(std::optional<int64_t> figure);

/// One row per entry, then ptxas's remarks.
std::string printKernelTable(const Survey &survey);

report::Json kernelJson(const Measurement &kernel);
/// The members that say what a survey is: its target, ptxas and card.
report::Object surveyJson(const Survey &survey);

} // namespace warpsmith::spills
