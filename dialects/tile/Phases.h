// A kernel whose grid depends on the symbol `$phase` is launched twice, with 0 and then with 1 for
// that symbol. The second phase sees all that the first one stored, so blocks can merge their
// results without counters or spinning.

#pragma once

#include "dialects/tile/TileOps.h"

namespace warpsmith::tile {

inline constexpr llvm::StringLiteral phaseSymbol = "$phase";

inline int phaseCount(KernelOp kernel) {
  return llvm::is_contained(kernel.getGrid().symbols(), phaseSymbol) ? 2 : 1;
}

/// `first` or `second`, by the phase. It subtracts neither, so their bounds also bound the result.
inline Dim byPhase(const Dim &first, const Dim &second) {
  Dim phase = Dim::symbol(phaseSymbol);
  return max(1 - phase, 0) * first + min(phase, 1) * second;
}

} // namespace warpsmith::tile
