// Convolutions: the channels move last, and each window is a row of a matrix product.

#include "compiler/import/Operators.h"
#include "compiler/import/operators/Windows.h"
#include "dialects/graph/Phases.h"

#include <numeric>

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
Value moveChannelsFirst(Node &n, Value x) { return n.moveAxis(x, rankOf(x) - 1, 1); }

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
  return n.matmul(n.reshape(windows, shape), n.moveAxis(filters, last, last - 1),
                  elementTypeOf(filters).isInteger() ? n.i32() : Type());
}

Value addBias(Node &n, Value y) {
  if (!n.hasInput(2))
    return y;
  return n.map({y, n.conform(n.inputLike(2, y), shapeOf(y).back(), "each filter needs a bias")},
               std::plus());
}

void importConv(Node &n) {
  Value x = n.input(0, Floats, 3), w = n.input(1, Floats, rankOf(x), rankOf(x));
  n.requireSameType(x, w);
  n.emit(moveChannelsFirst(n, addBias(n, convolve(n, x, w))));
}

/// One axis of a transposed convolution. Tap `k` of input `i` adds to output
/// `i*stride + k*dilation - crop`.
struct Spread {
  int64_t taps, stride, dilation, crop;
  Dim outputs;
};

SmallVector<Spread> getSpreads(Node &n, Value x, ArrayRef<int64_t> kernel) {
  // Each phase has a filter of its own.
  constexpr int64_t mostPhases = 1 << 16;
  size_t rank = kernel.size();
  Extents strides = getPerAxis(n, "strides", rank, 1), pads = getPerAxis(n, "pads", 2 * rank, 0);
  Extents dilations = getPerAxis(n, "dilations", rank, 1);
  Extents extras = getPerAxis(n, "output_padding", rank, 0), sizes = n.integers("output_shape", {});
  if (n.has("output_shape") && sizes.size() != rank && sizes.size() != rank + 2)
    n.fail("attribute 'output_shape' must have {} values", rank);
  StringRef autoPad = getAutoPad(n);
  SmallVector<Spread> spreads;
  int64_t phases = 1;
  for (auto [i, extent] : llvm::enumerate(shapeOf(x).drop_front(2))) {
    if ((phases *= strides[i]) > mostPhases)
      n.fail("the product of the strides must be at most {}", mostPhases);
    Dim whole = (extent - 1) * strides[i] + Dim(kernel[i] - 1) * dilations[i] + 1 + extras[i];
    Spread spread{kernel[i], strides[i], dilations[i], 0, whole};
    if (!sizes.empty() || autoPad.starts_with("SAME")) {
      spread.outputs = sizes.empty() ? extent * strides[i] : ArrayRef(sizes).take_back(rank)[i];
      std::optional<int64_t> excess = n.simplify(max(whole - spread.outputs, 0)).getConstant();
      if (!excess)
        n.fail("attribute 'output_shape' needs a fixed input size, not {}; set it with --dim",
               extent);
      spread.crop = autoPad == "SAME_UPPER" ? *excess / 2 : *excess - *excess / 2;
    } else if (autoPad == "NOTSET") {
      spread.crop = pads[i];
      spread.outputs -= pads[i] + pads[rank + i];
    }
    n.requireAtMost(1, spread.outputs, "the padding must leave some output");
    spreads.push_back(spread);
  }
  return spreads;
}

/// The outputs at one position modulo the stride are a *phase*, and an ordinary convolution.
struct Phases {
  WindowAxis window;
  /// `[phases, window.taps]`: which of the given taps each is, or their count for a zero.
  graph::Array taps;
};

/// The phase is coordinate number `leadAxis` of the windows.
Phases splitIntoPhases(Node &n, const Spread &spread, const Dim &extent, unsigned leadAxis) {
  // A phase takes every `period`th tap.
  int64_t common = std::gcd(spread.stride, spread.dilation), period = spread.stride / common;
  int64_t count = llvm::divideCeilSigned(spread.taps, period);
  WindowAxis window{count, 1, spread.dilation / common};
  graph::Array taps{n.i64(), {spread.stride, count}, {}};
  taps.elements.assign(spread.stride * count, graph::ofInteger(spread.taps));
  // A phase that no tap reaches may have any padding.
  Extents before(spread.stride, (count - 1) * window.dilation - spread.crop / spread.stride);
  for (int64_t first = 0; first < std::min(period, spread.taps); ++first) {
    int64_t output = first * spread.dilation - spread.crop;
    int64_t phase = llvm::mod(output, spread.stride);
    before[phase] = (count - 1) * window.dilation + (output - phase) / spread.stride;
    // Later taps come from earlier inputs.
    for (int64_t tap = first; tap < spread.taps; tap += period)
      taps.elements[(phase + 1) * count - 1 - tap / period] = graph::ofInteger(tap);
  }
  window.count = n.simplify(ceilDiv(spread.outputs, spread.stride));
  window.before = graph::lookUpByPhase(before, leadAxis);
  window.after = window.count - 1 + window.span() - extent - window.before;
  return {window, std::move(taps)};
}

void importConvTranspose(Node &n) {
  constexpr int64_t mostAxes = 3;
  Value x = n.input(0, Floats, 3, 2 + mostAxes), w = n.input(1, Floats, rankOf(x), rankOf(x));
  n.requireSameType(x, w);
  Extents kernel = getKernel(n, w);
  int64_t rank = std::ssize(kernel);
  Dim groups = n.count("group", 1), perGroup = shapeOf(w)[1], images = shapeOf(x)[0];
  x = n.conform(x, 1, shapeOf(w)[0], "the channels must match the weights");
  Dim channels = n.divide(shapeOf(w)[0], groups, "the groups must divide the channels");
  SmallVector<Spread> spreads = getSpreads(n, x, kernel);

  // The products are `[groups, phases...]`, without a single group.
  Dims batch(groups != 1, groups), shape{images};
  SmallVector<WindowAxis> axes;
  w = n.reshapeAxes(w, 0, 1, {groups, channels});
  Value source = splitGroups(n, moveChannelsLast(n, x), groups, channels);
  for (auto [spread, extent] : llvm::zip(spreads, shapeOf(x).drop_front(2))) {
    auto [window, taps] = splitIntoPhases(n, spread, extent, batch.size());
    int64_t axis = 3 + 2 * std::ssize(axes);
    w = n.pad(w, axis, 0, taps.size() > spread.taps, n.fill({}, elementTypeOf(w), 0));
    w = n.take(w, axis, n.constant(taps));
    source = n.repeat(source, std::ssize(batch), spread.stride);
    batch.push_back(spread.stride);
    shape.push_back(window.count);
    axes.push_back(window);
  }
  // From `[groups, channels, filters, (phases, taps)...]` to `[batch..., filters, depth]`.
  Extents order(3 + 2 * rank);
  order[1 + rank] = 2;
  order.back() = 1;
  for (int64_t i = 0; i < rank; ++i) {
    order[1 + i] = 3 + 2 * i;
    order[2 + rank + i] = 4 + 2 * i;
  }
  w = n.mergeAxes(n.transpose(w, order), 2 + rank, rankOf(w));
  Value y =
      multiply(n, getWindows(n, source, axes), product(shape), groups == 1 ? n.squeeze(w, 0) : w);

  Dims split{groups};
  shape.push_back(perGroup);
  llvm::append_range(split, ArrayRef(batch).take_back(rank));
  llvm::append_range(split, shape);
  y = n.transpose(n.reshape(y, split), graph::getInterleaving(/*batchRank=*/1, rank));
  y = n.moveAxis(y, 0, rankOf(y) - 2);
  for (auto [count, spread] : llvm::zip(llvm::drop_begin(shape), spreads))
    count *= spread.stride;
  shape.back() *= groups;
  y = addBias(n, n.reshape(y, shape));
  for (int64_t i = 0; i < rank; ++i)
    y = n.slice(y, 1 + i, 0, spreads[i].outputs);
  n.emit(moveChannelsFirst(n, y));
}

} // namespace

Value convolve(Node &n, Value x, Value w) {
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
  return n.reshape(groups == 1 ? y : n.moveAxis(y, 0, 1), shape);
}

OperatorTable getConvolutionOperators() {
  static const Operator table[] = {
      {"Conv", 3, importConv, "auto_pad dilations group kernel_shape pads strides"},
      {"ConvTranspose", 3, importConvTranspose,
       "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
       "Up to three axes. `output_shape` needs a fixed input size."},
  };
  return table;
}

} // namespace warpsmith::import
