// Where the elements of a matrix of windows lie. The oracle and the schedules both ask here.

#pragma once

#include "dialects/graph/GraphOps.h"

namespace warpsmith::graph {

/// What a row or a column of a matrix of windows adds to the place of an element.
struct WindowPlace {
  /// A row's image, or a column's channel.
  Dim index;
  /// Along each spatial axis. An element is zero unless each sum lies within its axis's extent.
  Dims pixel;
};

/// `batch` takes the place of the batch coordinates in the padding.
WindowPlace placeOfRow(WindowAttr window, const Dim &row, llvm::ArrayRef<Dim> batch = {});
WindowPlace placeOfColumn(WindowAttr window, const Dim &column);

/// The distance in memory to `pixel`, from the first of its image.
Dim offsetOfPixel(WindowAttr window, llvm::ArrayRef<Dim> pixel);

} // namespace warpsmith::graph
