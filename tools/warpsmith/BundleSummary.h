// What `inspect` says of a bundle's interface and launch plan, in words and in JSON.

#pragma once

#include "runtime/Manifest.h"

namespace warpsmith::cli {

/// The symbols, inputs, outputs and weights.
std::string printInterface(const runtime::Manifest &manifest);
std::vector<std::string> interfaceJsonMembers(const runtime::Manifest &manifest);

/// The operations in the order in which they run; `inFull`, with the workspace and every step.
std::string printLaunches(const runtime::Manifest &manifest, const runtime::TargetPlan &plan,
                          bool inFull);
std::vector<std::string> launchesJsonMembers(const runtime::Manifest &manifest,
                                             const runtime::TargetPlan &plan);

} // namespace warpsmith::cli
