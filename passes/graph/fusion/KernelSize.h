// Limits on the size of a kernel, since LLVM and ptxas take more than linear time in its length.
// A kernel at the limit does so much work for each element that cutting it there costs little.

#pragma once

#include "dialects/graph/GraphOps.h"

namespace warpsmith::graph {

inline constexpr unsigned maxKernelSize = 1024;
inline constexpr const char *tooLarge = "together they would be too large a kernel";

/// Whether a scalar op takes many instructions, as a transcendental function does.
bool isSlow(mlir::Operation &scalar);

/// About the instructions that one element of a primitive adds to a kernel.
unsigned sizeOf(mlir::Operation *primitive);

/// The reductions that one kernel may make over rows of this length.
unsigned getMostReductions(const Dim &rowLength);

/// Turns each concat of more parts than fit a kernel into a tree of concats.
void splitWideConcats(mlir::Block &body);

} // namespace warpsmith::graph
