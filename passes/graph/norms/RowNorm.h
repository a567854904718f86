// Recognises a result of a rows op that is an RMS norm or a layer norm, with constant coefficients.

#pragma once

#include "dialects/graph/OpKinds.h"

#include <vector>

namespace warpsmith::graph {

/// `scale * c / sqrt(mean(c * c) + epsilon) + shift` along each row of a dense matrix, where `c` is
/// the input, less its mean if the norm is centred. The result has 16 bits.
struct RowNorm {
  static std::optional<RowNorm> match(mlir::OpResult result);

  bool hasShift() const {
    return llvm::any_of(shift, [](double element) { return element != 0; });
  }

  mlir::FloatType type;
  Dim rows;
  int64_t width = 0;
  /// A scalar of the op's body.
  mlir::Value input;
  bool isCentred = false;
  double epsilon = 0;
  /// One number for each column.
  std::vector<double> scale, shift;
};

/// The elements that `load` reads along a row of a fixed length, if they are the same run of a
/// float constant in every row.
std::optional<std::vector<double>> readColumns(LoadOp load);

} // namespace warpsmith::graph
