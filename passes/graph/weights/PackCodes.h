// Stores the codes, scales and zeros of quantised weights as the kernels want them.

#pragma once

#include "passes/graph/weights/Dequantization.h"

namespace warpsmith::graph {

/// The right factor of a quantised product. Scales and zeros may be null.
struct PackedWeights {
  mlir::Value codes, scales, zeros;
  int64_t block = 0;
};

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
