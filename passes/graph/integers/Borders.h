// Sorts the windows of a convolution by which of their taps lie in the padding.
//
// Along each axis a window loses some taps in front and some behind. Those counts are its *kind*.
// There are few kinds whatever the image's size: 16 for 3 x 3 taps with a padding of 1.

#pragma once

#include "dialects/symbolic/Ranges.h"
#include "passes/graph/rewrite/TensorBuilder.h"

namespace warpsmith::graph {

class Borders {
public:
  /// Without `windows` there is one kind. Their padding must not depend on coordinates.
  Borders(UnfoldOp windows, const Ranges &ranges);

  /// Both saturate. If there is one kind, all taps count as one.
  int64_t countKinds() const;
  int64_t countTaps() const;

  /// `[kinds, taps]` of i16: 1 where a tap lies inside the image, and otherwise 0.
  mlir::Value createMasks(TensorBuilder &builder) const;
  /// The kind of each window, in the shape of the windows without their taps and channels.
  mlir::Value createKinds(TensorBuilder &builder) const;

private:
  mutable UnfoldOp windows;
  /// For each axis, how many different numbers of taps can be lost in front, and then behind.
  Extents losses;
};

} // namespace warpsmith::graph
