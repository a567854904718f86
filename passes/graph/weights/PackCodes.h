// Stores the codes, scales and zeros of quantised weights as the kernels want them.

#pragma once

#include "passes/graph/fusion/Dequantization.h"
#include "passes/graph/fusion/Plan.h"

namespace warpsmith::graph {

struct PackedFactor {
  PackedWeights weights;
  /// 1 x N, or null. Each sum must be multiplied by these, to undo a rescaling of its column.
  mlir::Value columnScales;
};

/// For multiplying with the codes of `left` as they are, or without those for widening in
/// registers. Nothing if the parts are not constant, or hold what kernels would get wrong.
std::optional<PackedFactor> packCodes(mlir::OpBuilder &builder, mlir::Value factor,
                                      const Dequantization &parts,
                                      const std::optional<Dequantization> &left);

} // namespace warpsmith::graph
