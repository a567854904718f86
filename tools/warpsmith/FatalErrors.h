// Failures that no exception can report, as they strike inside LLVM or as a signal.

#pragma once

namespace warpsmith::cli {

/// From now on, running out of memory, or reading a model's file that has been cut short, ends the
/// process as a refusal does: with a message, status 1 and no scratch folder left.
void refuseOnFatalErrors();

} // namespace warpsmith::cli
