// Turns a launch description, as `warpsmith retarget` takes it, into the `tile.kernel` that says
// how to launch a `--candidate`.

#pragma once

#include "compiler/ptxas/PtxModule.h"

#include "mlir/IR/MLIRContext.h"

#include <filesystem>

namespace warpsmith::arbiter {

/// Gives the op as text. Refuses what a bundle's launch cannot express, such as a structure.
std::string readDescribedLaunch(const std::filesystem::path &path, const ptxas::PtxModule &ptx,
                                mlir::MLIRContext &context);

} // namespace warpsmith::arbiter
