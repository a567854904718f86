// Has the driver compile PTX for a card, as it would at load time, and reads back each entry's
// local memory. The driver has its own copy of ptxas, so this can differ from the toolkit's figure.

#pragma once

#include "compiler/spills/Survey.h"

namespace warpsmith::spills {

/// Fills in `jitLocal` wherever the card can load the survey's target. `device` is a card's number,
/// `none`, or `auto`: card 0 if there is one, and with a note in place of any refusal.
void measureJitLocal(std::span<Survey> surveys, std::string_view device);

} // namespace warpsmith::spills
