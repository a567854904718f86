// What `compile --explain` and `inspect` say of why a bundle has the kernels that it has.

#pragma once

#include "compiler/report/Json.h"
#include "runtime/Manifest.h"

namespace warpsmith::cli {

/// Empty for a bundle that holds no explanations.
std::string printExplanations(const runtime::TargetPlan &plan);
report::Json explanationsJson(const runtime::TargetPlan &plan);

} // namespace warpsmith::cli
