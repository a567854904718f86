// Convolutions: the channels move last, and each window is a row of a matrix product.

#include "compiler/import/Operators.h"
#include "compiler/import/operators/Windows.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

Extents getKernel(Node &n, Value w) {
  Extents kernel;
  for (const Dim &extent : shapeOf(w).drop_front(2))
    kernel.push_back(extent.getConstant().value_or(0));
  if (llvm::is_contained(kernel, 0) || n.integers("kernel_shape", kernel) != kernel)
    n.fail("weights of shape {} must give a constant kernel, equal to any kernel_shape",
           graph::toString(shapeOf(w)));
  return kernel;
}

Value moveChannelsLast(Node &n, Value x) { return n.moveAxis(x, 1, rankOf(x) - 1); }

/// Splits the groups off the last axis, and puts them first. A single group gets no axis.
Value splitGroups(Node &n, Value x, const Dim &groups, const Dim &perGroup) {
  int64_t last = rankOf(x) - 1;
  return groups == 1 ? x
                     : n.moveAxis(n.reshapeAxes(x, last, last + 1, {groups, perGroup}), last, 0);
}

bool isUnpadded(const WindowAxis &axis) { return axis.before == 0 && axis.after == 0; }

/// The windows of a channels-last `x`. Those that are single pixels need no op.
Value getWindows(Node &n, Value x, ArrayRef<WindowAxis> axes) {
  bool arePixels = llvm::all_of(axes, [](const WindowAxis &axis) {
    return axis.taps == 1 && axis.stride == 1 && isUnpadded(axis);
  });
  return arePixels ? x : n.unfold(x, axes);
}

/// `[batch..., rows, filters]`, for filters of `[batch..., filters, depth]`.
Value multiply(Node &n, Value windows, const Dim &rows, Value filters) {
  Dims shape(shapeOf(filters));
  shape.end()[-2] = rows;
  int64_t last = rankOf(filters) - 1;
  return n.matmul(n.reshape(windows, shape), n.moveAxis(filters, last, last - 1));
}

/// Adds any bias to a channels-last result, and moves the channels back.
void emitResult(Node &n, Value y) {
  if (n.hasInput(2))
    y = n.map({y, n.conform(n.inputLike(2, y), shapeOf(y).back(), "each filter needs a bias")},
              std::plus());
  n.emit(n.moveAxis(y, rankOf(y) - 1, 1));
}

void importConv(Node &n) {
  Value x = n.input(0, Floats, 3), w = n.input(1, Floats, rankOf(x), rankOf(x));
  n.requireSameType(x, w);
  Extents kernel = getKernel(n, w);
  Dim groups = n.integer("group", 1), filters = shapeOf(w)[0], channels = shapeOf(w)[1];
  x = n.conform(x, 1, groups * channels, "the channels must match the weights");
  Dim perGroup = n.divide(filters, groups, "the groups must divide the filters");
  SmallVector<WindowAxis> axes = getWindowAxes(n, x, kernel);

  // The patches of an image with a few colours are best copied once, in the order of its planes.
  constexpr int64_t fewChannels = 8;
  Value windows;
  if (groups == 1 && areTiles(axes) && llvm::all_of(axes, isUnpadded) &&
      llvm::product_of(kernel) > 1 && channels.getConstant().value_or(fewChannels) < fewChannels) {
    windows = n.moveAxis(unfoldTiles(n, x, axes), 1, rankOf(x) - 1);
  } else {
    windows = getWindows(n, splitGroups(n, moveChannelsLast(n, x), groups, channels), axes);
    w = moveChannelsLast(n, w);
  }
  w = n.mergeAxes(w, 1, rankOf(w));
  if (groups != 1)
    w = n.reshapeAxes(w, 0, 1, {groups, perGroup});

  Dims shape{shapeOf(x)[0]};
  llvm::append_range(shape, llvm::map_range(axes, std::mem_fn(&WindowAxis::count)));
  Value y = multiply(n, windows, product(shape), w);
  shape.push_back(filters);
  emitResult(n, n.reshape(groups == 1 ? y : n.moveAxis(y, 0, 1), shape));
}

} // namespace

OperatorTable getConvolutionOperators() {
  static const Operator table[] = {
      {"Conv", 3, importConv, "auto_pad dilations group kernel_shape pads strides"},
  };
  return table;
}

} // namespace warpsmith::import
