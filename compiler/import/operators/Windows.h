// What pooling and convolution share. Their inputs are `[batch, channels, extents...]`.

#pragma once

#include "compiler/import/Node.h"

namespace warpsmith::import {

/// An attribute of `count` values, none below `least`, which is also their default.
Extents getPerAxis(Node &n, StringRef name, size_t count, int64_t least);

StringRef getAutoPad(Node &n);

/// How the node's attributes move a window of `kernel` taps over `x`.
SmallVector<WindowAxis> getWindowAxes(Node &n, Value x, ArrayRef<int64_t> kernel);

/// Whether the windows lie side by side, as a vision transformer's patches do.
bool areTiles(ArrayRef<WindowAxis> axes);

/// Such windows of a padded input, as a view: `[batch, channels, positions..., taps]`.
Value unfoldTiles(Node &n, Value x, ArrayRef<WindowAxis> axes);

/// The node's convolution of `x` by `w`, with its channels last and no bias. Integers give `i32`.
Value convolve(Node &n, Value x, Value w);

} // namespace warpsmith::import
