// Attributes that one graph pass leaves for a later one.

#pragma once

#include "llvm/ADT/StringRef.h"

namespace warpsmith::graph {

/// On a constant: no other op or module shares its data, which may therefore be freed with it.
inline constexpr llvm::StringLiteral scratchAttr = "graph.scratch";
/// On a constant: it is a scale or a zero point, which kernels load even if it is a single number.
inline constexpr llvm::StringLiteral scaleAttr = "graph.scale";
/// On a rows op: it sorts rows by their groups. Its first result has the group of each sorted row,
/// and its second lists runs of at most this many of them, as a `RunsAttr` describes.
inline constexpr llvm::StringLiteral sortsAttr = "graph.sorts";
/// On the function: the rows of its attentions' Q, K and V need not be aligned yet.
inline constexpr llvm::StringLiteral unalignedAttr = "graph.unaligned";

} // namespace warpsmith::graph
