// Operators that read images at computed positions, and the grid of positions for them.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

/// One of the elements along an axis that make up a sample. Where `inside` is false, it reads 0.
/// Only the index is never null.
struct Tap {
  Value index, weight, inside;
};
using Taps = SmallVector<Tap, 4>;

/// Weighs and combines the taps of each remaining axis of `x`, after the `subscripts` so far.
Value sample(Node &n, Value x, ArrayRef<Dim> shape, ArrayRef<Taps> axes,
             SmallVector<Subscript> subscripts, StringRef combination = "Add") {
  if (axes.empty())
    return n.gather(x, shape, subscripts);
  Value total;
  subscripts.emplace_back();
  for (const Tap &tap : axes.front()) {
    subscripts.back() = {tap.index};
    Value term = sample(n, x, shape, axes.drop_front(), subscripts, combination);
    if (tap.inside)
      term = n.map({term, tap.inside}, [](Expr a, Expr inside) { return select(inside, a, 0); });
    if (tap.weight)
      term = n.map({tap.weight, n.store(term, elementTypeOf(tap.weight))}, std::multiplies());
    total = total ? n.apply(combination, {total, term}) : term;
  }
  return total;
}

Value realExtent(Node &n, const Dim &extent, Value like) {
  return n.cast(n.extent(extent), elementTypeOf(like));
}

/// Whole `positions` as indices, clamped to an axis of `size`. A NaN becomes 0.
Value toIndices(Node &n, Value positions, Value size) {
  return n.map(n.i64(), {positions, size}, [&](Expr at, Expr count) {
    return minimum(at.apply<arith::MaxNumFOp>(0), count - 1).cast(n.i64());
  });
}

class GridSample {
public:
  explicit GridSample(Node &n)
      : n(n), mode(n.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"})),
        padding(n.choice("padding_mode", {"zeros", "border", "reflection"})),
        alignsCorners(n.flag("align_corners")), tapCount(mode == "nearest"          ? 1
                                                         : mode.ends_with("linear") ? 2
                                                                                    : 4) {}

  Value build() {
    constexpr int64_t mostTaps = 64;
    Value x = n.input(0, tapCount == 1 ? Anything : Numbers, 3);
    Value grid = n.input(1, Floats, rankOf(x), rankOf(x));
    int64_t rank = rankOf(x) - 2;
    if (std::pow(tapCount, rank) > mostTaps)
      n.fail("a sample would have more than {} taps", mostTaps);
    grid = n.conform(grid, 0, shapeOf(x)[0], "each image needs a grid");
    grid = n.conform(grid, rank + 1, rank, "a position needs a coordinate for each spatial axis");
    Type real = wideTypeOf(x).isF32() ? wideTypeOf(grid) : n.f64();
    grid = n.store(n.moveAxis(grid, rank + 1, 1), tapCount == 1 ? wideTypeOf(grid) : real);

    // The coordinates are listed from the last axis to the first.
    SmallVector<Taps> axes;
    for (int64_t i = 0; i < rank; ++i)
      axes.push_back(getTaps(n.slice(grid, 1, rank - 1 - i, 1), shapeOf(x)[2 + i]));
    Dims shape(shapeOf(grid));
    shape[1] = shapeOf(x)[1];
    return n.store(sample(n, x, shape, axes, {{.axis = 0}, {.axis = 1}}), elementTypeOf(x));
  }

private:
  /// Folds a position back between the borders.
  Expr reflect(Expr at, Expr size) const {
    double border = alignsCorners ? 0 : -0.5;
    Expr period = 2 * (alignsCorners ? maximum(size - 1, 1) : size);
    Expr phase = abs(at - border) % period;
    return minimum(phase, period - phase) + border;
  }

  /// The weight of tap number `tap`, for a position that is `t` past a whole one. The cubic ones
  /// are those of Keys' kernel with a = -3/4.
  Expr getWeight(Expr t, int tap) const {
    Expr near = tap < tapCount / 2 ? t : 1 - t;
    if (tapCount == 2)
      return 1 - near;
    return tap == 1 || tap == 2 ? (1.25 * near - 2.25) * near * near + 1
                                : -0.75 * near * (1 - near) * (1 - near);
  }

  Taps getTaps(Value coordinates, const Dim &extent) {
    n.requireAtMost(1, extent, "a sampled axis must not be empty");
    Value size = realExtent(n, extent, coordinates);
    Value positions = n.map({coordinates, size}, [&](Expr unit, Expr count) {
      Expr at = alignsCorners ? (unit + 1) * 0.5 * (count - 1) : ((unit + 1) * count - 1) * 0.5;
      // Any further out, all taps are outside alike.
      return padding == "reflection" ? reflect(at, count) : minimum(maximum(at, -3), count + 2);
    });
    Taps taps(tapCount);
    for (int i = 0; i < tapCount; ++i) {
      Value whole = n.map({positions, size}, [&](Expr at, Expr count) {
        at = tapCount == 1 ? at.apply<math::RoundEvenOp>() : floor(at) + (i + 1 - tapCount * 0.5);
        return padding == "reflection" ? reflect(at, count) : at;
      });
      taps[i].index = toIndices(n, whole, size);
      if (tapCount > 1)
        taps[i].weight = n.map({positions}, [&](Expr at) { return getWeight(at - floor(at), i); });
      if (padding == "zeros")
        taps[i].inside = n.map(n.boolean(), {whole, size},
                               [](Expr at, Expr count) { return (at >= 0) & (at < count); });
    }
    return taps;
  }

  Node &n;
  StringRef mode, padding;
  bool alignsCorners;
  int tapCount;
};

/// The standard's function for this fails on a batch of one.
void importAffineGrid(Node &n) {
  Dims size = n.shapeInput(1);
  if (size.size() != 4 && size.size() != 5)
    n.fail("the size must have 4 or 5 extents, not {}", size.size());
  ArrayRef<Dim> image = ArrayRef(size).drop_front(2);
  int64_t rank = std::ssize(image);
  Value theta =
      n.conform(n.input(0, Floats), {size[0], rank, rank + 1}, "each image needs a matrix");
  auto getColumn = [&](int64_t column) {
    Value entries = n.squeeze(n.slice(theta, 2, column, 1), 2);
    return n.store(n.reshapeAxes(entries, 1, 1, Dims(rank, 1)), wideTypeOf(theta));
  };
  bool alignsCorners = n.flag("align_corners");
  Value grid = getColumn(rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    Value steps = n.cast(n.unsqueeze(n.iota(image, axis), rank), elementTypeOf(grid));
    grid = n.map({grid, getColumn(rank - 1 - axis), steps, realExtent(n, image[axis], grid)},
                 [&](Expr sum, Expr factor, Expr i, Expr count) {
                   Expr unit = alignsCorners ? 2 * i / maximum(count - 1, 1) : (2 * i + 1) / count;
                   return sum + factor * (unit - 1);
                 });
  }
  n.emit(n.store(grid, elementTypeOf(theta)));
}

/// Where the samples of each region's bins lie along one axis.
struct RegionSamples {
  /// `[regions, bins, most]`
  Value positions;
  Dim most;
  /// `[regions, 1, 1]`: how many of those a bin has. Null if all have `most`.
  Value counts;
};

/// The regions' starts are in `column` of their corners.
RegionSamples placeSamples(Node &n, Value corners, int64_t column, int64_t bins) {
  bool isCentred = n.has("coordinate_transformation_mode")
                       ? n.choice("coordinate_transformation_mode",
                                  {"half_pixel", "output_half_pixel"}) == "half_pixel"
                       : n.opset >= 16;
  double scale = n.real("spatial_scale", 1);
  Type real = elementTypeOf(corners);
  auto corner = [&](int64_t which) { return n.unsqueeze(n.slice(corners, 1, which, 1), 2); };
  Value lengths = n.map({corner(column), corner(column + 2)}, [&](Expr start, Expr end) {
    Expr length = (end - start) * scale;
    return isCentred ? length : maximum(length, 1);
  });

  RegionSamples samples;
  if (n.integer("sampling_ratio", 0) != 0) {
    samples.most = n.count("sampling_ratio");
  } else {
    // A sample for each pixel, which nothing bounds, since a region may exceed its image.
    samples.counts = n.map({lengths}, [&](Expr length) {
      return (-floor(-length / double(bins))).apply<arith::MaxNumFOp>(0);
    });
    Value most = n.reduce(ReduceKind::Max, n.cast(samples.counts, n.i64()), 0);
    samples.most = max(n.measure(n.map({most}, [](Expr count) { return maximum(count, 1); }), {},
                                 column ? "_height" : "_width"),
                       1);
  }
  Dims shape{bins, samples.most};
  samples.positions =
      n.map({corner(column), lengths, n.iota(shape, 0), n.iota(shape, 1),
             samples.counts ? samples.counts : realExtent(n, samples.most, corners)},
            [&](Expr start, Expr length, Expr bin, Expr own, Expr given) {
              Expr count = maximum(given, 1), step = length / (count * double(bins));
              Expr number = bin.cast(real) * count + own.cast(real);
              return start * scale - (isCentred ? 0.5 : 0) + (number + 0.5) * step;
            });
  return samples;
}

/// The taps of samples along an axis of the images.
Taps getRegionTaps(Node &n, Value positions, const Dim &extent) {
  n.requireAtMost(1, extent, "a sampled axis must not be empty");
  Value size = realExtent(n, extent, positions);
  Value inside = n.map(n.boolean(), {positions, size},
                       [](Expr at, Expr count) { return (at >= -1) & (at <= count); });
  positions = n.map({positions, size},
                    [](Expr at, Expr count) { return minimum(maximum(at, 0), count - 1); });
  Taps taps;
  for (int i : {0, 1})
    taps.push_back(
        {toIndices(n, n.map({positions}, [&](Expr at) { return floor(at) + i; }), size),
         n.map({positions}, [&](Expr at) { return i ? at - floor(at) : 1 - (at - floor(at)); }),
         inside});
  return taps;
}

void importRoiAlign(Node &n) {
  Value x = n.input(0, Floats, 4, 4), images = n.input(2, Indices, 1, 1);
  Dim regions = shapeOf(images)[0], batch = shapeOf(x)[0];
  Value corners = n.conform(n.inputLike(1, x), {regions, 4}, "each region needs two corners");
  images = n.checkOnDevice(images, 0, batch - 1, fmt::format(", but there are {} images", batch));
  const int64_t bins[] = {n.count("output_height", 1), n.count("output_width", 1)};

  // A bin's samples run along the last two axes.
  Dims shape{regions, shapeOf(x)[1], bins[0], bins[1]};
  SmallVector<Taps> axes;
  SmallVector<Value> counts;
  for (int axis : {0, 1}) {
    RegionSamples own = placeSamples(n, n.store(corners, wideTypeOf(x)), 1 - axis, bins[axis]);
    Dims placed{regions, 1, 1, 1, 1, 1};
    placed[2 + axis] = bins[axis];
    placed[4 + axis] = shape.emplace_back(own.most);
    axes.push_back(getRegionTaps(n, n.reshape(own.positions, placed), shapeOf(x)[2 + axis]));
    if (own.counts)
      counts.push_back(n.padRank(own.counts, 6));
  }
  // ONNX's maximum is that of the weighted taps, not of the interpolated samples.
  bool averages = n.choice("mode", {"avg", "max"}) == "avg";
  Value samples =
      sample(n, x, shape, axes, {{n.padRank(images, 6)}, {.axis = 1}}, averages ? "Add" : "Max");
  for (auto [axis, count] : llvm::enumerate(counts))
    samples =
        n.map({samples, n.iota(shape, 4 + int64_t(axis)), count}, [&](Expr a, Expr i, Expr end) {
          return select(i.cast(elementTypeOf(samples)) < end, a, averages ? 0 : -INFINITY);
        });
  samples = n.mergeAxes(samples, 4, 6);
  Value pooled = averages && counts.empty()
                     ? n.mean(samples, 4)
                     : n.reduce(averages ? ReduceKind::Sum : ReduceKind::Max, samples, 4);
  if (!counts.empty())
    pooled = n.map({pooled, n.squeeze(counts[0], 5), n.squeeze(counts[1], 5)},
                   [&](Expr a, Expr down, Expr across) {
                     return select(down * across > 0, averages ? a / (down * across) : a, 0);
                   });
  n.emit(n.store(n.squeeze(pooled, 4), elementTypeOf(x)));
}

/// Whether each pixel along an axis lies in each bin of each region: `[regions, bins, extent]`.
Value findPixelsOfBins(Node &n, Value regions, int64_t column, int64_t bins, const Dim &extent) {
  double scale = n.real("spatial_scale", 1);
  auto corner = [&](int64_t which) {
    return n.unsqueeze(n.map({n.slice(regions, 1, which, 1)},
                             [&](Expr at) { return (at * scale).apply<math::RoundOp>(); }),
                       2);
  };
  Dims shape{bins, extent};
  Type real = elementTypeOf(regions);
  return n.map(n.boolean(),
               {corner(column), corner(column + 2), n.iota(shape, 0), n.iota(shape, 1)},
               [&](Expr first, Expr last, Expr number, Expr pixel) {
                 Expr size = maximum(last - first + 1, 1) / double(bins);
                 Expr bin = number.cast(real), offset = pixel.cast(real) - first;
                 return (offset >= floor(bin * size)) & (offset < -floor(-(bin + 1) * size));
               });
}

/// The bins' sizes depend on data, so each looks at whole rows, and then at whole columns.
void importMaxRoiPool(Node &n) {
  Value x = n.input(0, Floats, 4, 4), regions = n.input(1, Floats, 2, 2);
  n.requireSameType(x, regions);
  regions =
      n.conform(n.store(regions, wideTypeOf(x)), 1, 5, "a region is an image and two corners");
  Extents bins = n.integers("pooled_shape", {});
  if (bins.size() != 2 || bins[0] < 1 || bins[1] < 1)
    n.fail("attribute 'pooled_shape' must have 2 values of at least 1");
  Dim batch = shapeOf(x)[0];
  Value images = n.checkOnDevice(n.cast(n.squeeze(n.slice(regions, 1, 0, 1), 1), n.i64()), 0,
                                 batch - 1, fmt::format(", but there are {} images", batch));
  Value pooled = n.take(x, 0, images);
  SmallVector<Value> areFilled;
  // Each round pools the last axis, and moves its bins in front of the other.
  for (int64_t axis : {1, 0}) {
    Value inside = findPixelsOfBins(n, regions, 2 - axis, bins[axis], shapeOf(x)[2 + axis]);
    inside = n.unsqueeze(n.unsqueeze(inside, 2), 1);
    Value terms = n.map({n.unsqueeze(pooled, 2), inside},
                        [](Expr a, Expr is) { return select(is, a, -INFINITY); });
    pooled = n.squeeze(n.reduce(ReduceKind::Max, terms, 4), 4);
    areFilled.push_back(n.squeeze(n.reduce(ReduceKind::Max, n.cast(inside, n.i32()), 4), 4));
  }
  n.emit(n.map(elementTypeOf(x), {pooled, n.moveAxis(areFilled[0], 2, 3), areFilled[1]},
               [](Expr top, Expr across, Expr down) { return select(across * down > 0, top, 0); }));
}

/// How blocks lie along one axis of an image.
struct BlockAxis {
  Dim extent, count;
  int64_t taps, stride, dilation, before;
};

/// Replaces the taps along axis 2 and the blocks along `place` by positions in the image. Each
/// position sums the few taps that can fall on it.
Value foldAxis(Node &n, Value x, int64_t place, const BlockAxis &axis) {
  int64_t tapStep = axis.dilation == 1 ? axis.stride : 1;
  auto stride = static_cast<double>(axis.stride);
  Dims shape(shapeOf(x));
  shape[2] = llvm::divideCeilSigned(axis.taps, tapStep);
  shape[place] = axis.extent;
  Value positions = n.map({n.iota(shape, place), n.extent(axis.before)}, std::plus());
  Value taps = n.map({positions, n.iota(shape, 2)},
                     [&](Expr at, Expr i) { return tapStep == 1 ? i : at % stride + i * stride; });
  Value starts = n.map({positions, taps}, [&](Expr at, Expr tap) {
    return at - tap * static_cast<double>(axis.dilation);
  });
  auto subscripts =
      llvm::map_to_vector(llvm::seq(rankOf(x)), [](int64_t i) { return Subscript{.axis = i}; });
  subscripts[2] = {taps};
  subscripts[place] = {n.map({starts}, [&](Expr start) { return start / stride; })};
  Value terms = n.map({n.gather(x, shape, subscripts), taps, starts, n.extent(axis.count)},
                      [&](Expr a, Expr tap, Expr start, Expr count) {
                        Expr isBlock =
                            (start >= 0) & (start < count * stride) & equal(start % stride, 0);
                        return select(isBlock & (tap < static_cast<double>(axis.taps)), a, 0);
                      });
  return n.squeeze(n.reduce(ReduceKind::Sum, terms, 2), 2);
}

void importCol2Im(Node &n) {
  Value x = n.input(0, Numbers, 3, 3);
  Dims image = n.shapeInput(1);
  size_t rank = image.size();
  auto check = [&](Extents values, StringRef name, size_t count, int64_t least) {
    if (values.size() != count ||
        !llvm::all_of(values, [&](int64_t value) { return least <= value && value <= INT32_MAX; }))
      n.fail("{} must have {} values of at least {}", name.str(), count, least);
    return values;
  };
  Extents block = check(n.integersInput(2), "block_shape", rank, 1);
  Extents strides = check(n.integers("strides", Extents(rank, 1)), "strides", rank, 1);
  Extents dilations = check(n.integers("dilations", Extents(rank, 1)), "dilations", rank, 1);
  Extents pads = check(n.integers("pads", Extents(2 * rank)), "pads", 2 * rank, 0);

  SmallVector<BlockAxis> axes;
  Dims taps = graph::toDims(block);
  Dims shape{shapeOf(x)[0],
             n.divide(shapeOf(x)[1], product(taps), "the block's size must divide axis 1")};
  shape.append(taps);
  for (size_t i = 0; i < rank; ++i) {
    Dim room = image[i] + pads[i] + pads[rank + i] - (taps[i] - 1) * dilations[i] - 1;
    n.requireAtMost(0, room, "a block must fit the padded image");
    shape.push_back(n.simplify(floorDiv(room, strides[i]) + 1));
    axes.push_back({image[i], shape.back(), block[i], strides[i], dilations[i], pads[i]});
  }
  Value y = n.reshape(n.conform(x, 2, product(ArrayRef(shape).take_back(rank)),
                                "axis 2 must have a column for each block"),
                      shape);
  for (const BlockAxis &axis : axes)
    y = foldAxis(n, y, 2 + std::ssize(axes), axis);
  n.emit(n.store(y, elementTypeOf(x)));
}

} // namespace

OperatorTable getSamplingOperators() {
  static const Operator table[] = {
      {"AffineGrid", 2, importAffineGrid, "align_corners"},
      {"Col2Im", 3, importCol2Im, "dilations pads strides", "The block's shape is constant."},
      {"GridSample", 2, [](Node &n) { n.emit(GridSample(n).build()); },
       "align_corners mode padding_mode", "Up to 6 spatial axes if linear, and 3 if cubic."},
      {"MaxRoiPool", 2, importMaxRoiPool, "pooled_shape spatial_scale",
       "Each region reads its whole image."},
      {"RoiAlign", 3, importRoiAlign,
       "coordinate_transformation_mode mode output_height output_width sampling_ratio "
       "spatial_scale",
       "A sampling ratio of 0 reads the largest region's size back."},
  };
  return table;
}

} // namespace warpsmith::import
