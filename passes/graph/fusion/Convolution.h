// A product whose left factor is windows, which its kernel reads from the images themselves.

#pragma once

#include "passes/graph/rewrite/IndexMaps.h"

namespace warpsmith::graph {

class Convolution {
public:
  /// Nothing unless each matrix of the left factor is all the windows of some images.
  static std::optional<Convolution> match(DotOp dot, const Ranges &symbols);

  /// Has the domain `[batch..., images, pixels..., channels]`, whose batch is the product's.
  const Ranges &getRanges() const { return ranges; }
  /// The element of the unfolded tensor at each point of that domain.
  TensorElement getPixel() const { return {windows.getInput(), index}; }

  /// The left factor, if that element lies at `offset`. The strides must be even and positive, and
  /// the channels contiguous.
  std::optional<Strided> asMatrix(const Dim &offset) const;

private:
  Convolution(UnfoldOp windows, Ranges ranges);

  size_t imageAxis() const { return ranges.domain().size() - windows.getSpatialRank() - 2; }
  Dim atPoint(const Dim &padding) const { return substitution(index, ranges)(padding); }

  mutable UnfoldOp windows;
  Ranges ranges;
  Dims index;
};

inline bool hasWindows(mlir::Block &body) { return !body.getOps<UnfoldOp>().empty(); }

/// Whether the op is an unfold that never leaves its operand, and so only looks at it as views do.
bool isUnpaddedUnfold(mlir::Operation *op);

} // namespace warpsmith::graph
