// Tells one build of the compiler from another.

#pragma once

#include <string>

namespace warpsmith {

/// The linker's hash of the running program, which has LLVM inside it.
const std::string &buildIdentity();

} // namespace warpsmith
