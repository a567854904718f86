// Attributes that one pass of `--graph-fuse` leaves for a later one, which removes them.

#pragma once

#include "llvm/ADT/StringRef.h"

namespace warpsmith::graph {

/// On a constant: no other op or module shares its data, which may therefore be freed with it.
inline constexpr llvm::StringLiteral scratchAttr = "graph.scratch";
/// On the function: the rows of its attentions' Q, K and V need not be aligned yet.
inline constexpr llvm::StringLiteral unalignedAttr = "graph.unaligned";

} // namespace warpsmith::graph
