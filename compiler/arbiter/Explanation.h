// Puts the arbiter's decisions into words, for the bundle and for warnings.

#pragma once

#include "compiler/arbiter/Arbiter.h"
#include "runtime/Manifest.h"

namespace warpsmith::arbiter {

/// Why the choice's winner won, and why the others lost.
runtime::Explanation explain(const Arbiter &arbiter, const Choice &choice);

/// If a heavy product was left with the generic tier: why, and what would avoid it. Else empty.
std::string whyGeneric(const Arbiter &arbiter, const Choice &choice);

} // namespace warpsmith::arbiter
