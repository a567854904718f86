// A kernel whose grid or arguments use the symbol `$phase` is launched twice or more, with 0, 1...
// for that symbol. A phase sees all that the earlier ones stored, so blocks can merge their results
// without counters or spinning.

#pragma once

#include "dialects/tile/TileOps.h"

namespace warpsmith::tile {

inline constexpr llvm::StringLiteral phaseSymbol = "$phase";

inline int phaseCount(KernelOp kernel) {
  auto usesPhase = [](const Dim &value) {
    return llvm::is_contained(value.symbols(), phaseSymbol);
  };
  bool hasPhases = usesPhase(kernel.getGrid());
  for (unsigned index = 0; index < kernel.getNumArguments(); ++index)
    if (auto source = mlir::dyn_cast_if_present<sym::DimAttr>(kernel.getSource(index)))
      hasPhases |= usesPhase(source.getValue());
  return hasPhases ? kernel.getPhases() : 1;
}

/// `first` or `second`, by the phase. It subtracts neither, so their bounds also bound the result.
inline Dim byPhase(const Dim &first, const Dim &second) {
  Dim phase = Dim::symbol(phaseSymbol);
  return max(1 - phase, 0) * first + min(phase, 1) * second;
}

} // namespace warpsmith::tile
