// A fingerprint of what one PTX entry does, for telling changed kernels from renumbered ones.

#pragma once

#include "compiler/ptxas/PtxModule.h"

namespace warpsmith::ptxas {

/// SHA-256 over the module's target, the entry, and the functions and variables it reaches.
/// Comments, layout, line information, the entry's name, the rest of the module, and the names and
/// numbers of registers, labels and parameters do not count.
std::string entryDigest(const PtxModule &module, const PtxEntry &entry);

} // namespace warpsmith::ptxas
