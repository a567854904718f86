// How kernels number their checks. Equal ops share a kernel, and each has messages of its own, so
// the launch plan tells the kernel where the op's checks start in the manifest.

#pragma once

#include "llvm/ADT/StringRef.h"

namespace warpsmith::tile {

/// The number that `tile.fault` gives for the op's first check.
inline constexpr llvm::StringLiteral firstCheckSymbol = "$check";

/// With the caches' length in device memory, the model's first check is the one of that length.
inline constexpr int lengthCheck = 1;

} // namespace warpsmith::tile
