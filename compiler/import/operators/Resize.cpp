// Resize. Each output is a weighted sum of a few gathered elements, so it needs no reduction unless
// it is antialiased.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

/// One axis goes from `before` to `after` elements. `scale` is one f32.
struct Stretch {
  int64_t axis;
  Dim before, after;
  Value scale;
  /// At least `1 / scale`.
  Dim shrinkage;
  /// Whether `scale` only stands for `after / before`.
  bool isBySize = false;
  /// If either is not 1, the scale is exactly `up / down`.
  int64_t up = 1, down = 1;
  /// The f32 bounds of the region of interest, if the input is cropped.
  Value start, end;
};

/// Output `i` lies at `(step * i + offset) / unit` in the input, which is above -1.
struct Grid {
  int64_t step, offset, unit;
};

/// An element of the input for each output along an axis, and its f32 weight.
struct Tap {
  Value index, weight;
};

StringRef getTransformation(Node &n) {
  return n.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
}

/// Where in the input each position of the output lies. Dividing by the rounded scale is what
/// runtimes do, but it can miss a position halfway between two elements: `keepsTies` avoids that.
Value getPositions(Node &n, const Stretch &stretch, bool keepsTies = false) {
  StringRef mode = getTransformation(n);
  Value outputs = n.cast(n.iota(stretch.after, 0), n.f32());
  Value from = n.cast(n.extent(stretch.before), n.f32());
  Value to = n.cast(n.extent(stretch.after), n.f32());
  if (stretch.start)
    return n.map({outputs, stretch.start, stretch.end, from, to},
                 [](Expr i, Expr start, Expr end, Expr before, Expr after) {
                   Expr last = before - 1;
                   return select(after > 1, start * last + i * (end - start) * last / (after - 1),
                                 (start + end) * 0.5 * last);
                 });
  return n.map({outputs, stretch.scale, from, to},
               [&](Expr i, Expr scale, Expr before, Expr after) {
                 auto unscale = [&](Expr at) {
                   return keepsTies && stretch.isBySize ? at * before / after : at / scale;
                 };
                 if (mode == "asymmetric" || mode == "tf_half_pixel_for_nn")
                   return unscale(mode == "asymmetric" ? i : i + 0.5);
                 if (mode == "align_corners")
                   return select(after > 1, i * (before - 1) / (after - 1), 0);
                 Expr position = unscale(i + 0.5) - 0.5;
                 if (mode == "half_pixel_symmetric")
                   return position + (before - unscale(after)) * 0.5;
                 return mode == "half_pixel" ? position : select(after > 1, position, 0);
               });
}

/// The same positions in integers, if the axis grows or shrinks by a whole factor. Offsets that
/// follow from them stay symbolic, which lets neighbouring outputs share their loads.
std::optional<Grid> findGrid(Node &n, const Stretch &stretch) {
  StringRef mode = getTransformation(n);
  int64_t up = stretch.up, down = stretch.down;
  if (up == down || stretch.start || mode == "align_corners" ||
      (mode == "half_pixel_symmetric" && stretch.before * up != stretch.after * down) ||
      (mode == "pytorch_half_pixel" && up == 1 && !n.provablyAtMost(2, stretch.after)))
    return std::nullopt;
  int64_t offset = mode == "asymmetric" ? 0 : mode == "tf_half_pixel_for_nn" ? down : down - up;
  return Grid{2 * down, offset, 2 * up};
}

/// The whole part of each position as an i64, and the rest as an f32.
std::pair<Value, Value> splitPositions(Node &n, const Stretch &stretch, Grid grid) {
  // Adding one unit keeps the dividend from being negative, so the quotient rounds down.
  Value shifted =
      n.map({n.iota(stretch.after, 0), n.extent(grid.step), n.extent(grid.offset + grid.unit)},
            [](Expr i, Expr step, Expr offset) { return i * step + offset; });
  auto unit = static_cast<double>(grid.unit);
  return {
      n.map({shifted}, [&](Expr at) { return at / unit - 1; }),
      n.map(n.f32(), {shifted}, [&](Expr at) { return (at % unit).cast(n.f32()) * (1 / unit); })};
}

std::pair<Value, Value> splitPositions(Node &n, const Stretch &stretch) {
  if (std::optional<Grid> grid = findGrid(n, stretch))
    return splitPositions(n, stretch, *grid);
  Value positions = getPositions(n, stretch);
  return {n.map(n.i64(), {positions}, [&](Expr at) { return floor(at).cast(n.i64()); }),
          n.map({positions}, [](Expr at) { return at - floor(at); })};
}

Value clampToAxis(Node &n, Value indices, const Stretch &stretch) {
  return n.map({indices, n.extent(stretch.before - 1)},
               [](Expr at, Expr last) { return minimum(maximum(at, 0), last); });
}

Value findNearest(Node &n, const Stretch &stretch) {
  StringRef mode =
      n.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  bool rounds = mode.starts_with("round");
  bool down = mode == "floor" || mode == "round_prefer_ceil";
  // Rounding decides which element is picked, so integers serve only where f32 picks the same.
  int64_t longest = !rounds && getTransformation(n) == "asymmetric" ? 1 << 23
                    : llvm::isPowerOf2_64(stretch.up)               ? 1 << 22
                                                                    : 1 << 20;
  bool agrees =
      llvm::isPowerOf2_64(stretch.down) &&
      n.provablyAtMost(stretch.up > 1 ? stretch.after : stretch.before, longest) &&
      (!rounds || !stretch.isBySize || n.provablyAtMost(stretch.before * stretch.after, 1 << 23));
  if (std::optional<Grid> grid = findGrid(n, stretch); grid && agrees) {
    int64_t half = rounds ? grid->unit / 2 : 0;
    grid->offset += down ? half : grid->unit - 1 - half;
    return splitPositions(n, stretch, *grid).first;
  }
  double half = rounds ? 0.5 : 0;
  return n.map(n.i64(), {getPositions(n, stretch, /*keepsTies=*/rounds)}, [&](Expr at) {
    return (down ? floor(at + half) : (at - half).apply<math::CeilOp>()).cast(n.i64());
  });
}

/// Keys' cubic kernel.
Expr getCubicWeight(Expr d, double a) {
  return select(d <= 1, (d * (a + 2) - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a);
}

/// How far the filter reaches to each side, in elements, unless antialiasing widens it.
int64_t getRadius(Node &n) { return n.get<std::string>("mode") == "cubic" ? 2 : 1; }

/// The weights of the elements at `indices`, which lie at `distances` within the filter's radius.
Value weigh(Node &n, const Stretch &stretch, Value indices, Value distances) {
  double coefficient = n.real("cubic_coeff_a", -0.75);
  bool cubic = getRadius(n) == 2;
  Value weights =
      n.map({distances}, [&](Expr d) { return cubic ? getCubicWeight(d, coefficient) : 1 - d; });
  if (!n.flag("exclude_outside"))
    return weights;
  return n.map({weights, indices, n.extent(stretch.before)}, [](Expr weight, Expr at, Expr count) {
    return select((at >= 0) & (at < count), weight, 0);
  });
}

SmallVector<Tap> getTaps(Node &n, const Stretch &stretch) {
  auto [whole, rest] = splitPositions(n, stretch);
  SmallVector<Tap> taps;
  Value total;
  for (int64_t tap = 1 - getRadius(n); tap <= getRadius(n); ++tap) {
    auto offset = static_cast<double>(tap);
    Value index = n.map({whole}, [&](Expr at) { return at + offset; });
    Value distance = n.map({rest}, [&](Expr r) { return tap > 0 ? offset - r : r - offset; });
    Value weight = weigh(n, stretch, index, distance);
    taps.push_back({clampToAxis(n, index, stretch), weight});
    total = total ? n.map({total, weight}, std::plus()) : weight;
  }
  if (n.flag("exclude_outside"))
    for (Tap &tap : taps)
      tap.weight = n.map({tap.weight, total}, std::divides());
  return taps;
}

/// Interpolates along all of `stretches` in one map, with a gather for each combination of taps.
Value interpolate(Node &n, Value x, ArrayRef<Stretch> stretches) {
  Dims shape(shapeOf(x));
  SmallVector<SmallVector<Subscript>> corners = {llvm::map_to_vector(
      llvm::seq(rankOf(x)), [](int64_t axis) { return Subscript{.axis = axis}; })};
  SmallVector<Value> operands;
  for (const Stretch &stretch : stretches) {
    shape[stretch.axis] = stretch.after;
    auto place = [&](Value vector) { return n.padRank(vector, rankOf(x) - stretch.axis); };
    auto earlier = std::exchange(corners, {});
    for (const Tap &tap : getTaps(n, stretch)) {
      operands.push_back(place(n.cast(tap.weight, wideTypeOf(x))));
      for (const auto &corner : earlier)
        corners.emplace_back(corner)[stretch.axis] = {place(tap.index)};
    }
  }
  for (const auto &corner : corners)
    operands.push_back(n.gather(x, shape, corner));
  size_t taps = 2 * getRadius(n);
  return n.mapAll(elementTypeOf(x), operands, [&](ArrayRef<Expr> elements) {
    // The taps of the first axis lie side by side. Summing them leaves those of the next so.
    SmallVector<Expr> sums(elements.take_back(corners.size()));
    for (ArrayRef<Expr> weights = elements; sums.size() > 1; weights = weights.drop_front(taps))
      for (auto [i, value] : llvm::enumerate(std::exchange(sums, {}))) {
        Expr term = value * weights[i % taps];
        sums.push_back(i % taps == 0 ? term : sums.pop_back_val() + term);
      }
    return sums.front();
  });
}

/// Widens the filter by as much as the axis shrinks. The taps may then be many, so they are
/// reduced.
Value antialias(Node &n, Value x, const Stretch &stretch) {
  int64_t axis = stretch.axis, radius = getRadius(n);
  Dim reach = n.simplify(max(stretch.shrinkage, 1)) * radius;
  auto [whole, rest] = splitPositions(n, stretch);
  Value offsets = n.map({n.iota(reach * 2, 0), n.extent(reach - 1)}, std::minus());
  Value indices = n.map({n.unsqueeze(whole, 1), offsets}, std::plus());
  Value distances = n.map({n.unsqueeze(rest, 1), offsets, stretch.scale}, [&](Expr r, Expr offset,
                                                                              Expr scale) {
    return minimum(abs(offset.cast(n.f32()) - r) * minimum(scale, 1), static_cast<double>(radius));
  });
  Value weights = weigh(n, stretch, indices, distances);
  weights = n.map({weights, n.reduce(ReduceKind::Sum, weights, 1)}, std::divides());
  weights = n.padRank(n.cast(weights, wideTypeOf(x)), rankOf(x) + 1 - axis);
  // An infinity beyond the filter must not reach the sum.
  Value terms = n.map({weights, n.take(x, axis, clampToAxis(n, indices, stretch))},
                      [](Expr weight, Expr a) { return select(equal(weight, 0), 0, weight * a); });
  return n.squeeze(n.reduce(ReduceKind::Sum, terms, axis + 1, elementTypeOf(x)), axis + 1);
}

/// Replaces the outputs that lie outside the input.
Value extrapolate(Node &n, Value y, const Stretch &stretch) {
  Value positions = n.padRank(getPositions(n, stretch), rankOf(y) - stretch.axis);
  Value outside = n.cast(n.fill({}, n.f32(), n.real("extrapolation_value", 0)), elementTypeOf(y));
  return n.map({y, outside, positions, n.extent(stretch.before - 1)},
               [&](Expr a, Expr otherwise, Expr at, Expr last) {
                 return select((at >= 0) & (at <= last.cast(n.f32())), a, otherwise);
               });
}

/// `a / b` if that is a modest whole number, and otherwise 1.
int64_t getFactor(const Dim &a, const Dim &b) {
  std::optional<Dim> quotient = b == 0 ? std::nullopt : a.divideExactly(b);
  int64_t factor = quotient ? quotient->getConstant().value_or(1) : 1;
  return factor > 0 && factor < 1 << 20 ? factor : 1;
}

Stretch getStretchBySize(Node &n, int64_t axis, const Dim &before, const Dim &after) {
  Value scale = n.map(n.f32(), {n.extent(after), n.extent(before)},
                      [&](Expr a, Expr b) { return a.cast(n.f32()) / b.cast(n.f32()); });
  return {axis,
          before,
          after,
          scale,
          ceilDiv(before, max(after, 1)),
          /*isBySize=*/true,
          getFactor(after, before),
          getFactor(before, after)};
}

/// Runtimes multiply an extent by its scale in f32.
int64_t scaleExtent(int64_t extent, double scale) {
  return static_cast<int64_t>(
      std::min(static_cast<float>(extent) * static_cast<float>(scale), 0x1p62F));
}

/// `scaleExtent` of a dynamic extent. Each extent in turn narrows the fractions that give the same
/// results, and a run is refused from the extent on at which none is left.
Dim scaleByFraction(Node &n, const Dim &extent, double scale) {
  int64_t low = 0, lowUnit = 1, high = 1, highUnit = 0, limit = 0;
  for (int64_t i = 1; i <= 1 << 20; limit = i++) {
    int64_t scaled = scaleExtent(i, scale);
    if (scaled * highUnit >= high * i || (scaled + 1) * lowUnit <= low * i)
      break;
    if (scaled * lowUnit > low * i)
      low = scaled, lowUnit = i;
    if ((scaled + 1) * highUnit < high * i)
      high = scaled + 1, highUnit = i;
  }
  if (limit < 4096 && !n.provablyAtMost(extent, limit))
    n.fail("{} cannot be scaled by {} exactly; give sizes instead, or fix it with --dim", extent,
           static_cast<float>(scale));
  n.checkAtLaunch(extent, limit, "the scaled extent must not depend on how a float rounds");
  return n.simplify(floorDiv(extent * low, lowUnit));
}

Dim getScaledExtent(Node &n, const Dim &before, const graph::KnownElement &known) {
  if (known.real && !(*known.real > 0x1p-40 && *known.real < 0x1p20))
    n.fail("a scale cannot be {}", *known.real);
  if (known.real && before.isConstant())
    return scaleExtent(before.constantTerm(), *known.real);
  std::optional<graph::KnownElement> ratio = known.asFraction();
  if (!ratio)
    return scaleByFraction(n, before, *known.real);
  if (ratio->isRounded())
    n.fail("the scale is a quotient of dynamic extents, whose rounding decides the output's size; "
           "give sizes instead, or fix those extents with --dim");
  if (Dim scaled = before * ratio->numerator; ratio->denominator != 1)
    n.checkAtLaunch(scaled, 1 << 24, "the scaled extent must be exact as a float");
  return n.simplify(floorDiv(before * ratio->numerator, ratio->denominator));
}

Stretch getStretchByScale(Node &n, int64_t axis, const Dim &before,
                          const graph::KnownElement &known, Value scale) {
  Stretch stretch{axis, before, getScaledExtent(n, before, known), scale};
  stretch.shrinkage = known.real ? Dim(static_cast<int64_t>(std::ceil(1 / *known.real)))
                                 : ceilDiv(before, max(stretch.after, 1));
  if (std::optional<graph::KnownElement> ratio = known.asFraction()) {
    stretch.up = getFactor(ratio->numerator, ratio->denominator);
    stretch.down = getFactor(ratio->denominator, ratio->numerator);
  }
  return stretch;
}

/// Gives all axes the smallest or the largest of their scales, and rounds their extents.
void keepAspectRatio(Node &n, SmallVector<Stretch> &stretches, bool smallest) {
  const SmallVector<Stretch> wanted = stretches;
  for (Stretch &stretch : stretches) {
    stretch.isBySize = false;
    stretch.up = stretch.down = 1;
    for (const Stretch &other : wanted) {
      Dim after = floorDiv(stretch.before * other.after * 2 + other.before, other.before * 2);
      stretch.after = n.simplify(smallest ? min(stretch.after, after) : max(stretch.after, after));
      stretch.shrinkage = max(stretch.shrinkage, other.shrinkage);
      stretch.scale = n.map({stretch.scale, other.scale}, [&](Expr a, Expr b) {
        return smallest ? minimum(a, b) : maximum(a, b);
      });
    }
  }
}

/// The axes that change.
SmallVector<Stretch> getStretches(Node &n, Value x) {
  Extents axes = n.checkAxes(n.integers("axes", llvm::to_vector(llvm::seq(rankOf(x)))), rankOf(x));
  int64_t count = std::ssize(axes);
  bool bySize = n.hasInput(3) && product(shapeOf(n.input(3))) != 0;
  n.conform(n.input(bySize ? 3 : 2), Dim(count), "each axis needs a size or a scale");
  StringRef policy = n.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  bool keepsRatio = bySize && policy != "stretch";
  bool crops = getTransformation(n) == "tf_crop_and_resize";
  if (crops && !bySize)
    n.fail("tf_crop_and_resize needs sizes, not scales");
  if (crops)
    n.conform(n.input(1, Floats), Dim(2 * count), "each axis needs a start and an end in roi");
  auto element = [&](size_t input, int64_t i) {
    return n.cast(n.slice(n.input(input), 0, i, 1), n.f32());
  };

  SmallVector<Stretch> stretches;
  for (int64_t i = 0; i < count; ++i) {
    Dim before = shapeOf(x)[axes[i]];
    if (!crops && !keepsRatio &&
        (bySize ? n.shapeInput(3)[i] == before : n.knownInput(2, Floats)[i].real == 1.0))
      continue;
    n.requireAtMost(1, before, "a resized axis must not be empty");
    stretches.push_back(
        bySize ? getStretchBySize(n, axes[i], before, n.shapeInput(3)[i])
               : getStretchByScale(n, axes[i], before, n.knownInput(2)[i], element(2, i)));
    if (crops) {
      stretches.back().start = element(1, i);
      stretches.back().end = element(1, count + i);
    }
  }
  if (keepsRatio)
    keepAspectRatio(n, stretches, policy == "not_larger");
  return stretches;
}

void importResize(Node &n) {
  StringRef mode = n.choice("mode", {"nearest", "linear", "cubic"});
  Value x = n.input(0, mode == "nearest" ? Anything : Floats);
  SmallVector<Stretch> stretches = getStretches(n, x), interpolated;
  for (const Stretch &stretch : stretches) {
    if (mode == "nearest")
      x = n.take(x, stretch.axis, clampToAxis(n, findNearest(n, stretch), stretch));
    else if (n.flag("antialias") && !n.provablyAtMost(stretch.shrinkage, 1))
      x = antialias(n, x, stretch);
    else
      interpolated.push_back(stretch);
  }
  // One map gathers at most 16 elements.
  size_t together = mode == "cubic" ? 2 : 4;
  for (size_t i = 0; i < interpolated.size(); i += together)
    x = interpolate(n, x, ArrayRef(interpolated).drop_front(i).take_front(together));
  for (const Stretch &stretch : stretches)
    if (stretch.start)
      x = extrapolate(n, x, stretch);
  n.emit(x);
}

} // namespace

OperatorTable getResizeOperators() {
  static const Operator table[] = {
      {"Resize", 4, importResize,
       "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
       "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
       "Cropping needs sizes. A few scales, whose rounding decides the size, need a fixed extent."},
  };
  return table;
}

} // namespace warpsmith::import
