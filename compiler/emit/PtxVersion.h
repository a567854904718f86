// Chooses a module's `.version`. The lower it is, the older the ptxas and the driver that read it.

#pragma once

#include "arch-tables/Target.h"

namespace llvm {
class Module;
} // namespace llvm

namespace warpsmith::emit {

/// Spells a TMA copy to the block's own shared memory as one to the cluster's, which PTX 8.0 has,
/// on the targets where that gives the same machine code.
void preferOlderSpellings(llvm::Module &module, const Target &target);

/// The oldest PTX version, times ten, that has `target` and every intrinsic of `module`. For other
/// operations, LLVM selects only instructions of the version that it is given.
int oldestPtxVersion(const llvm::Module &module, const Target &target);

} // namespace warpsmith::emit
