// Rounds a constant matrix to codes and scales.

#pragma once

#include "dialects/graph/GraphOps.h"
#include "passes/graph/weights/quantize/Formats.h"

namespace warpsmith::graph {

mlir::Type toType(ElementType codeOrScale, mlir::Builder &builder);
mlir::Type getScaleType(const QuantizedFormat &format, mlir::Builder &builder, mlir::Type factor);

/// A floor for scales, so that a block of zeros can be divided by its scale.
double getLeastScale(mlir::Type scale);

struct QuantizedWeights {
  /// N x K, and N x the number of blocks.
  mlir::Value codes, scales;
  /// The second level of scales, if the format has one: for the matrix, or else N x 1.
  double matrixScale = 1;
  mlir::Value channelScales;
  /// The sums of the squares of the weights, and of what rounding changed.
  double energy = 0, errorEnergy = 0;
};

/// `matrix` is K x N, and has `ConstantColumns`. Refuses weights that are not finite.
QuantizedWeights quantizeWeights(mlir::OpBuilder &builder, mlir::Value matrix,
                                 const QuantizedFormat &format);

} // namespace warpsmith::graph
