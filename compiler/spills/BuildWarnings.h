// Finds what ptxas said when it built machine code, which does not record that. It is in the
// build's records, or is said again when the same ptxas turns the same PTX into the same code.

#pragma once

#include "compiler/spills/Survey.h"

namespace warpsmith::spills {

/// Gives each kernel that was read from a build's machine code its warnings, or else the reason why
/// they are not known. Assembles in parallel, through the cache.
void findBuildWarnings(std::span<Survey> surveys, std::span<const Source> sources,
                       const SurveyOptions &options);

std::string_view explain(WarningGap gap);

/// A sentence for each reason why some kernels' warnings are not known.
std::vector<std::string> describeWarningGaps(std::span<const Survey> surveys);

} // namespace warpsmith::spills
