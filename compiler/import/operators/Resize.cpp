// Resize, which vision transformers use on their position tables. Each axis is interpolated in
// turn.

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
  /// Whether `scale` only stands for `after / before`.
  bool isBySize = false;
};

/// Where in the input each position of the output lies. Dividing by the rounded scale is what
/// runtimes do, but it can miss a position halfway between two elements: `keepsTies` avoids that.
Value getPositions(Node &n, const Stretch &stretch, bool keepsTies = false) {
  StringRef mode = n.choice("coordinate_transformation_mode",
                            {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                             "align_corners", "asymmetric", "tf_half_pixel_for_nn"});
  auto real = [&](Value x) { return n.cast(x, n.f32()); };
  return n.map({real(n.iota(stretch.after, 0)), stretch.scale, real(n.extent(stretch.before)),
                real(n.extent(stretch.after))},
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

/// The elements at whole `positions`, or at the nearest end.
Value sample(Node &n, Value x, int64_t axis, Value positions) {
  return n.take(
      x, axis, n.map(n.i64(), {positions, n.extent(shapeOf(x)[axis] - 1)}, [&](Expr at, Expr last) {
        return minimum(maximum(at.cast(n.i64()), 0), last);
      }));
}

Value pickNearest(Node &n, Value x, const Stretch &stretch) {
  StringRef mode =
      n.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  bool rounds = mode.starts_with("round");
  double half = rounds ? 0.5 : 0;
  bool down = mode == "floor" || mode == "round_prefer_ceil";
  return sample(n, x, stretch.axis,
                n.map({getPositions(n, stretch, /*keepsTies=*/rounds)}, [&](Expr at) {
                  return down ? floor(at + half) : (at - half).apply<math::CeilOp>();
                }));
}

/// Keys' cubic kernel.
Expr getCubicWeight(Expr d, double a) {
  return select(d <= 1, (d * (a + 2) - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a);
}

Value interpolate(Node &n, Value x, const Stretch &stretch, bool cubic) {
  double coefficient = n.real("cubic_coeff_a", -0.75);
  bool insideOnly = n.flag("exclude_outside");
  int64_t taps = cubic ? 4 : 2, axis = stretch.axis;
  Value positions = n.unsqueeze(getPositions(n, stretch), 1);
  Value neighbours = n.map({positions, n.iota(Dim(taps), 0)}, [&](Expr at, Expr tap) {
    return floor(at) + tap.cast(n.f32()) - (cubic ? 1 : 0);
  });
  Value weights =
      n.map({positions, neighbours, n.extent(stretch.before)}, [&](Expr at, Expr tap, Expr count) {
        Expr weight = cubic ? getCubicWeight(abs(at - tap), coefficient) : 1 - abs(at - tap);
        return insideOnly ? select((tap >= 0) & (tap < count.cast(n.f32())), weight, 0) : weight;
      });
  if (insideOnly)
    weights = n.map({weights, n.reduce(ReduceKind::Sum, weights, 1)}, std::divides());
  weights = n.padRank(n.cast(weights, wideTypeOf(x)), rankOf(x) + 1 - axis);
  Value terms = n.map({weights, sample(n, x, axis, neighbours)}, std::multiplies());
  return n.squeeze(n.reduce(ReduceKind::Sum, terms, axis + 1, elementTypeOf(x)), axis + 1);
}

Stretch getStretchBySize(Node &n, int64_t axis, const Dim &before, const Dim &after) {
  Value scale = n.map(n.f32(), {n.extent(after), n.extent(before)},
                      [&](Expr a, Expr b) { return a.cast(n.f32()) / b.cast(n.f32()); });
  return {axis, before, after, scale, /*isBySize=*/true};
}

Stretch getStretchByScale(Node &n, int64_t axis, const Dim &before,
                          const graph::KnownElement &known, Value scale) {
  if (known.real && !(*known.real > 0 && *known.real < 0x1p20))
    n.fail("a scale cannot be {}", *known.real);
  if (known.real && before.isConstant()) {
    auto after = static_cast<float>(before.constantTerm()) * static_cast<float>(*known.real);
    return {axis, before, static_cast<int64_t>(std::min(after, 0x1p62F)), scale};
  }
  std::optional<graph::KnownElement> ratio = known.asFraction();
  if (!ratio)
    n.fail("{} cannot be scaled by {} exactly; fix it with --dim", before, *known.real);
  if (ratio->isRounded())
    n.fail("the scale is a quotient of dynamic extents, whose rounding decides the output's size; "
           "give sizes instead, or fix those extents with --dim");
  // Runtimes multiply in f32.
  if (Dim scaled = before * ratio->numerator; ratio->denominator != 1)
    n.checkAtLaunch(scaled, 1 << 24, "the scaled extent must be exact as a float");
  return {axis, before, n.simplify(floorDiv(before * ratio->numerator, ratio->denominator)), scale};
}

void importResize(Node &n) {
  StringRef mode = n.choice("mode", {"nearest", "linear", "cubic"});
  n.choice("keep_aspect_ratio_policy", {"stretch"});
  if (n.flag("antialias"))
    n.fail("antialiasing is not supported");
  Value x = n.input(0, mode == "nearest" ? Anything : Floats);
  Extents axes = n.checkAxes(n.integers("axes", llvm::to_vector(llvm::seq(rankOf(x)))), rankOf(x));
  bool bySize = n.hasInput(3) && product(shapeOf(n.input(3))) != 0;
  n.conform(n.input(bySize ? 3 : 2), Dim(std::ssize(axes)), "each axis needs a size or a scale");

  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    Dim before = shapeOf(x)[axes[i]];
    if (bySize ? n.shapeInput(3)[i] == before : n.knownInput(2, Floats)[i].real == 1.0)
      continue;
    n.requireAtMost(1, before, "a resized axis must not be empty");
    Stretch stretch = bySize ? getStretchBySize(n, axes[i], before, n.shapeInput(3)[i])
                             : getStretchByScale(n, axes[i], before, n.knownInput(2)[i],
                                                 n.cast(n.slice(n.input(2), 0, i, 1), n.f32()));
    x = mode == "nearest" ? pickNearest(n, x, stretch)
                          : interpolate(n, x, stretch, mode == "cubic");
  }
  n.emit(x);
}

} // namespace

OperatorTable getResizeOperators() {
  static const Operator table[] = {
      {"Resize", 4, importResize,
       "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
       "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
       "No antialiasing, cropping or aspect-ratio policy."},
  };
  return table;
}

} // namespace warpsmith::import
