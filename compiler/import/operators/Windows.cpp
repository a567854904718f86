// Pooling: the windows are laid out side by side, then reduced.

#include "compiler/import/operators/Windows.h"

#include "compiler/import/Operators.h"

using namespace mlir;

namespace warpsmith::import {

Extents getPerAxis(Node &n, StringRef name, size_t count, int64_t least) {
  Extents values = n.integers(name, Extents(count, least));
  if (values.size() != count ||
      llvm::any_of(values, [&](int64_t value) { return value < least || value > INT32_MAX; }))
    n.fail("attribute '{}' must have {} values of at least {}", name.str(), count, least);
  return values;
}

StringRef getAutoPad(Node &n) {
  return n.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

SmallVector<WindowAxis> getWindowAxes(Node &n, Value x, ArrayRef<int64_t> kernel) {
  size_t rank = kernel.size();
  Extents strides = getPerAxis(n, "strides", rank, 1), pads = getPerAxis(n, "pads", 2 * rank, 0);
  Extents dilations = getPerAxis(n, "dilations", rank, 1);
  StringRef autoPad = getAutoPad(n);
  // SAME pads so that nothing is left to round.
  bool roundsUp = n.flag("ceil_mode") && !autoPad.starts_with("SAME");
  if (autoPad != "NOTSET")
    llvm::fill(pads, 0);
  SmallVector<WindowAxis> axes;
  for (auto [i, extent] : llvm::enumerate(shapeOf(x).drop_front(2))) {
    WindowAxis axis{kernel[i], strides[i], dilations[i], pads[i], pads[rank + i]};
    if (autoPad.starts_with("SAME")) {
      Dim total = n.simplify(
          max((ceilDiv(extent, axis.stride) - 1) * axis.stride + axis.span() - extent, 0));
      axis.before = autoPad == "SAME_UPPER" ? floorDiv(total, 2) : ceilDiv(total, 2);
      axis.after = total - axis.before;
    }
    Dim padded = axis.before + extent + axis.after, room = padded - axis.span();
    n.requireAtMost(axis.span(), padded + (roundsUp ? axis.stride - 1 : 0),
                    "the window must fit the padded input");
    axis.count = n.simplify(floorDiv(room, axis.stride) + 1);
    if (roundsUp) {
      // No window starts in the padding at the end.
      axis.count = n.simplify(
          min(ceilDiv(room, axis.stride) + 1, ceilDiv(axis.before + extent, axis.stride)));
      axis.overhang = n.simplify(max((axis.count - 1) * axis.stride - room, 0));
    }
    axes.push_back(axis);
  }
  return axes;
}

bool areTiles(ArrayRef<WindowAxis> axes) {
  return llvm::all_of(
      axes, [](const WindowAxis &axis) { return axis.stride == axis.taps && axis.dilation == 1; });
}

Value unfoldTiles(Node &n, Value x, ArrayRef<WindowAxis> axes) {
  int64_t rank = std::ssize(axes);
  Extents order(2 + 2 * rank);
  order[1] = 1;
  for (int64_t i = rank; i-- > 0;) {
    x = n.slice(x, 2 + i, 0, axes[i].count * axes[i].taps);
    x = n.reshapeAxes(x, 2 + i, 3 + i, {axes[i].count, axes[i].taps});
    order[2 + i] = 2 + 2 * i;
    order[2 + rank + i] = 3 + 2 * i;
  }
  return n.mergeAxes(n.transpose(x, order), 2 + rank, 2 + 2 * rank);
}

namespace {

Value padSpatially(Node &n, Value x, ArrayRef<WindowAxis> axes, double value, double overhang) {
  for (int64_t i = 0; i < std::ssize(axes); ++i)
    x = n.pad(x, i + 2, axes[i].before, axes[i].after, n.fill({}, elementTypeOf(x), value));
  for (int64_t i = 0; i < std::ssize(axes); ++i)
    x = n.pad(x, i + 2, 0, axes[i].overhang, n.fill({}, elementTypeOf(x), overhang));
  return x;
}

/// `[batch, channels, positions..., taps]` of a padded input.
Value unfold(Node &n, Value x, ArrayRef<WindowAxis> axes) {
  int64_t rank = std::ssize(axes);
  Dims shape(shapeOf(x).take_front(2));
  for (const WindowAxis &axis : axes)
    shape.push_back(axis.count);
  for (const WindowAxis &axis : axes)
    shape.push_back(axis.taps);
  SmallVector<Subscript> subscripts = {{.axis = 0}, {.axis = 1}};
  for (int64_t i = 0; i < rank; ++i)
    subscripts.push_back(
        {n.map({n.iota(shape, 2 + i), n.iota(shape, 2 + rank + i)}, [&](Expr position, Expr tap) {
          return position * static_cast<double>(axes[i].stride) +
                 tap * static_cast<double>(axes[i].dilation);
        })});
  return n.mergeAxes(n.gather(x, shape, subscripts), 2 + rank, 2 + 2 * rank);
}

Value getWindows(Node &n, Value x, ArrayRef<WindowAxis> axes, double padding, double overhang) {
  return (areTiles(axes) ? unfoldTiles : unfold)(n, padSpatially(n, x, axes, padding, overhang),
                                                 axes);
}

SmallVector<WindowAxis> getPoolAxes(Node &n, Value x) {
  if (!n.has("kernel_shape"))
    n.fail("attribute 'kernel_shape' is missing");
  return getWindowAxes(n, x, getPerAxis(n, "kernel_shape", rankOf(x) - 2, 1));
}

/// The place in the flattened input of each window's first greatest element, or -1 if it has none.
Value findMaxima(Node &n, Value x, ArrayRef<WindowAxis> axes, Value windows, Value maxima) {
  int64_t rank = rankOf(x);
  Dim total = product(shapeOf(x));
  Value places = getWindows(n, n.reshape(n.iota(total, 0), shapeOf(x)), axes, -1, -1);
  Value chosen =
      n.map({places, windows, maxima, n.extent(total)}, [](Expr place, Expr a, Expr top, Expr end) {
        Expr isTop = a.isFloat() ? equal(a, top) | isNaN(a) : equal(a, top);
        return select(isTop & (place >= 0), place, end);
      });
  Value first = n.squeeze(n.reduce(ReduceKind::Min, chosen, rank), rank), found = first;
  if (n.flag("storage_order")) {
    // Each axis in turn moves behind those that are still to move.
    for (int64_t i = 2; i + 1 < rank; ++i) {
      Dim rest = product(shapeOf(x).drop_front(i + 1)), moved = product(shapeOf(x).slice(2, i - 2));
      found = n.map(
          {found, n.extent(max(shapeOf(x)[i], 1)), n.extent(max(rest, 1)), n.extent(max(moved, 1))},
          [](Expr place, Expr own, Expr later, Expr behind) {
            Expr part = place / behind % (own * later);
            return place + (part % later * own + part / later - part) * behind;
          });
    }
  }
  return n.map({found, first, n.extent(total)},
               [](Expr place, Expr any, Expr end) { return select(any < end, place, -1); });
}

void importMaxPool(Node &n) {
  Type type = elementTypeOf(n.input(0));
  Value x = n.input(0, type.isInteger(8) ? Integers : Floats, 3);
  double lowest = !type.isInteger() ? -INFINITY : type.isUnsignedInteger() ? 0 : INT8_MIN;
  SmallVector<WindowAxis> axes = getPoolAxes(n, x);
  Value windows = getWindows(n, x, axes, lowest, lowest);
  Value maxima = n.reduce(ReduceKind::Max, windows, rankOf(x), type);
  n.emit(n.squeeze(maxima, rankOf(x)));
  n.emit(n.useOf(1).isRead ? findMaxima(n, x, axes, windows, maxima) : Value());
}

void importMaxUnpool(Node &n) {
  Value x = n.input(0, Floats, 3);
  Value places = n.conform(n.input(1, Indices), shapeOf(x), "each element needs an index");
  size_t rank = rankOf(x) - 2;
  if (!n.has("kernel_shape"))
    n.fail("attribute 'kernel_shape' is missing");
  Extents taps = getPerAxis(n, "kernel_shape", rank, 1), pads = getPerAxis(n, "pads", 2 * rank, 0);
  Extents strides = getPerAxis(n, "strides", rank, 1);
  Dims shape = n.hasInput(2) ? n.shapeInput(2) : Dims(shapeOf(x));
  if (shape.size() != rank + 2)
    n.fail("the output's shape must have {} extents, not {}", rank + 2, shape.size());
  for (size_t i = 0; i < rank && !n.hasInput(2); ++i) {
    shape[i + 2] = (shape[i + 2] - 1) * strides[i] + taps[i] - pads[i] - pads[rank + i];
    n.requireAtMost(0, shape[i + 2], "the pads must fit the output");
  }
  Dim total = product(shape);
  places =
      n.checkOnDevice(places, 0, total - 1, fmt::format(", but the output has {} elements", total));
  n.emit(n.reshape(n.scatter(x, n.fill(total, elementTypeOf(x), 0), {{places}}), shape));
}

/// How many taps of each window along an axis fall on the input, or on its padding if that counts.
Value countTaps(Node &n, const WindowAxis &axis, const Dim &extent) {
  bool padding = n.flag("count_include_pad");
  Dim begin = padding ? Dim(0) : axis.before,
      end = axis.before + extent + (padding ? axis.after : Dim(0));
  if (begin == 0 && axis.overhang == 0 && (padding || axis.after == 0))
    return n.extent(axis.taps);
  return n.map({n.iota(axis.count, 0), n.extent(begin), n.extent(end)}, [&](Expr window, Expr low,
                                                                            Expr high) {
    auto dilation = static_cast<double>(axis.dilation);
    auto countBelow = [&](Expr bound) {
      Expr room = maximum(bound - window * static_cast<double>(axis.stride), 0);
      return minimum((room + (dilation - 1)) / dilation, static_cast<double>(axis.taps));
    };
    return countBelow(high) - countBelow(low);
  });
}

void importAveragePool(Node &n) {
  Value x = n.input(0, Floats, 3);
  SmallVector<WindowAxis> axes = getPoolAxes(n, x);
  Value counts = n.fill({}, wideTypeOf(x), 1);
  for (int64_t i = 2; i < rankOf(x); ++i) {
    Value taps = n.cast(countTaps(n, axes[i - 2], shapeOf(x)[i]), wideTypeOf(x));
    counts = n.map({counts, n.padRank(taps, rankOf(x) + 1 - i)}, std::multiplies());
  }
  Value sums = n.reduce(ReduceKind::Sum, getWindows(n, x, axes, 0, 0), rankOf(x));
  n.emit(n.squeeze(n.map(elementTypeOf(x), {sums, counts}, std::divides()), rankOf(x)));
}

/// The p-norm along the last axis, which is kept.
Value getNorm(Node &n, Value x) {
  auto p = static_cast<double>(n.count("p", 2));
  Value powers = n.map(wideTypeOf(x), {x}, [&](Expr a) {
    return p == 1 ? abs(a) : p == 2 ? a * a : abs(a).apply<math::PowFOp>(p);
  });
  return n.map(elementTypeOf(x), {n.reduce(ReduceKind::Sum, powers, rankOf(x) - 1)}, [&](Expr sum) {
    return p == 1 ? sum : p == 2 ? sqrt(sum) : sum.apply<math::PowFOp>(1 / p);
  });
}

void importLpPool(Node &n) {
  Value x = n.input(0, Floats, 3);
  n.emit(n.squeeze(getNorm(n, getWindows(n, x, getPoolAxes(n, x), 0, 0)), rankOf(x)));
}

void importGlobalLpPool(Node &n) {
  Value x = n.input(0, Floats, 3);
  n.emit(n.padRank(getNorm(n, n.mergeAxes(x, 2, rankOf(x))), rankOf(x)));
}

template <bool Average>
void importGlobalPool(Node &n) {
  Value x = n.input(0, Floats, 3), planes = n.mergeAxes(x, 2, rankOf(x));
  Value pooled = Average ? n.mean(planes, 2) : n.reduce(ReduceKind::Max, planes, 2);
  n.emit(n.padRank(n.store(pooled, elementTypeOf(x)), rankOf(x)));
}

} // namespace

OperatorTable getWindowOperators() {
  static const Operator table[] = {
      {"AveragePool", 1, importAveragePool,
       "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
      {"GlobalAveragePool", 1, importGlobalPool<true>},
      {"GlobalLpPool", 1, importGlobalLpPool, "p"},
      {"GlobalMaxPool", 1, importGlobalPool<false>},
      {"LpPool", 1, importLpPool, "auto_pad ceil_mode dilations kernel_shape p pads strides"},
      {"MaxPool", 1, importMaxPool,
       "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
       "Floats and 8-bit integers."},
      {"MaxUnpool", 3, importMaxUnpool, "kernel_shape pads strides",
       "Elements with the same index must be equal, as those of a pool are."},
  };
  return table;
}

} // namespace warpsmith::import
