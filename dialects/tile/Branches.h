// What a schedule can say about an `scf.if`.

#pragma once

#include "llvm/ADT/StringRef.h"

namespace warpsmith::tile {

/// The branch computes for itself all that it makes of outer fragments. LLVM would otherwise move
/// what several branches have in common in front of them, where it holds too many registers.
inline constexpr llvm::StringLiteral apartAttr = "tile.apart";

} // namespace warpsmith::tile
