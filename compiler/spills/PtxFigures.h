// Gives figures to the kernels that have only PTX, by assembling it and reading the cubin.

#pragma once

#include "compiler/spills/Survey.h"

namespace warpsmith::spills {

/// `choices` has those of each survey. A module that ptxas rejects becomes a failure of its survey.
/// Assembles in parallel, and needs no ptxas if there is nothing to assemble.
void measurePtx(std::span<Survey> surveys, std::span<const std::vector<Choice>> choices,
                const SurveyOptions &options);

} // namespace warpsmith::spills
