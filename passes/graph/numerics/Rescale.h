// Moves a product's factors into the range of f16 at run time, by powers of two.

#pragma once

#include "dialects/graph/GraphOps.h"

namespace warpsmith::graph {

/// Scales each row of the left factor, or each matrix of the right one, so that its largest finite
/// element is just under 2^15. The product's result is scaled back, so no bit of it changes. The
/// rows of a convolution are scaled an image at a time.
void rescaleFactor(DotOp dot, mlir::OpOperand &factor);

} // namespace warpsmith::graph
