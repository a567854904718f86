// What `inspect` says of a bundle's interface and launch plan, in words and in JSON.

#pragma once

#include "compiler/report/Json.h"
#include "runtime/Manifest.h"

namespace warpsmith::cli {

/// The symbols, inputs, outputs and weights.
std::string printInterface(const runtime::Manifest &manifest);
report::Object interfaceJson(const runtime::Manifest &manifest);

/// The operations in the order in which they run; `inFull`, with the workspace and every step.
std::string printLaunches(const runtime::Manifest &manifest, const runtime::TargetPlan &plan,
                          bool inFull);
report::Object launchesJson(const runtime::Manifest &manifest, const runtime::TargetPlan &plan);

/// Says on standard error what has just been written to `output`.
void printCompiled(const runtime::Manifest &manifest, const std::string &output);

} // namespace warpsmith::cli
