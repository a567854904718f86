// `--quantize`: spells out, in primitives, that the factors of a model's products are rounded to a
// format. The result is a model like one that was exported quantised, and fuses in the same way.

#pragma once

#include "passes/graph/quantize/Formats.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace warpsmith::graph {

/// Takes a simplified model. Returns lines for the user, on what it did and the error that costs.
std::vector<std::string> quantizeProducts(mlir::func::FuncOp model, const QuantizedFormat &format);

} // namespace warpsmith::graph
