// Multiplies the coefficients of a norm into the weights of a product that reads it.

#pragma once

#include "passes/graph/norms/RowNorm.h"

namespace warpsmith::graph {

/// The weights, times the norm's scale and a power of two that puts them high in their range. For a
/// centred norm each column is centred too, so that the product ignores the mean of a row.
struct NormWeights {
  /// Whether the right factors are finite constants that nothing else reads.
  static bool canFold(Product op);
  NormWeights(Product op, const RowNorm &norm);

  struct Factor {
    /// N x K.
    mlir::Value weights;
    /// The product of the norm's shift with the old weights.
    std::vector<double> shift;
  };
  llvm::SmallVector<Factor, 2> factors;
  /// The power of two.
  double gain;
};

/// The power of two that takes `peak` into `[0.5, 1)`, or as near as 2^40 and its inverse do.
double findGain(double peak);
double findPeak(llvm::ArrayRef<double> numbers);

} // namespace warpsmith::graph
