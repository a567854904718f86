// The simulator's instruction set, with the trace's steps around each instruction.

#pragma once

#include "simulator/decode/KernelBuilder.h"

namespace warpsmith::retarget {

/// For a `TracingBuilder`. The kernel then runs only under a `BlockTrace`.
extern const sim::InstructionSet tracedInstructions;

} // namespace warpsmith::retarget
