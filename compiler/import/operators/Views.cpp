// Operators that rearrange, cut, join and pad.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"
#include "support/HostTensor.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

/// An extent that is 0 at run time copies the input's, which `shape` does not show. So the sizes
/// for which that gives another valid shape are refused at launch.
void excludeCopiedZeros(Node &n, ArrayRef<Dim> input, ArrayRef<Dim> shape, bool infers) {
  // Each of these is 0 exactly where the extent is 0 after copying.
  Dims copied(shape);
  for (auto [extent, old] : llvm::zip(copied, input))
    extent = n.provablyAtMost(1, extent) ? 1 : old == extent ? extent : extent + old;
  for (auto [axis, extent] : llvm::enumerate(shape.take_front(input.size()))) {
    if (n.provablyAtMost(1, extent) || input[axis].divideExactly(extent))
      continue;
    std::string what = fmt::format(
        "without allowzero, the extent {} must not be 0 where the input's on axis {} is not",
        extent, axis);
    // An extent can be inferred if no other is 0. Otherwise the empty input needs one that is.
    Dim differs = min(input[axis], 1);
    for (auto [place, other] : llvm::enumerate(copied)) {
      if (place == axis || n.provablyAtMost(1, other))
        continue;
      if (infers)
        differs = min(differs, other);
      else
        n.checkAtLaunch(differs, extent + other, what);
    }
    if (infers)
      n.checkAtLaunch(differs, extent, what);
  }
}

/// Does on the device what a 0 and a -1 mean.
Value resolveShape(Node &n, Value x, Value shape) {
  Dims old(shapeOf(x));
  old.resize(*shapeOf(shape)[0].getConstant());
  if (!n.flag("allowzero"))
    shape = n.map({shape, n.extents(old)},
                  [](Expr a, Expr copied) { return select(equal(a, 0), copied, a); });
  Value others = n.reduce(ReduceKind::Prod, n.map({shape}, [](Expr a) { return abs(a); }), 0);
  return n.map({shape, others, n.extent(product(shapeOf(x)))}, [](Expr a, Expr rest, Expr all) {
    return select(equal(a, -1), all / maximum(rest, 1), a);
  });
}

void importReshape(Node &n) {
  Value x = n.input(0);
  Dims shape = n.dimsInput(1, [&](Value given) { return resolveShape(n, x, given); });
  std::optional<size_t> inferred;
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    if (extent == 0 && !n.flag("allowzero")) {
      extent = shapeOf(x)[n.checkAxis(static_cast<int64_t>(axis), rankOf(x))];
    } else if (extent == -1 && !inferred) {
      inferred = axis;
      extent = 1;
    }
    n.requireAtMost(0, extent, "only one extent may be -1, and none lower");
  }
  if (!n.flag("allowzero"))
    excludeCopiedZeros(n, shapeOf(x), shape, inferred.has_value());
  if (inferred)
    shape[*inferred] = n.divide(product(shapeOf(x)), product(shape),
                                "the other extents must divide the number of elements");
  n.emit(n.reshape(x, shape));
}

void importFlatten(Node &n) {
  Value x = n.input(0);
  int64_t axis = n.integer("axis", 1) == rankOf(x) ? rankOf(x) : n.axisOf(x, 1);
  n.emit(
      n.reshape(x, {product(shapeOf(x).take_front(axis)), product(shapeOf(x).drop_front(axis))}));
}

void importSqueeze(Node &n) {
  Value x = n.input(0);
  Extents axes = n.checkAxes(n.integersFrom("axes", 1), rankOf(x));
  Dims shape;
  for (int64_t axis = 0; axis < rankOf(x); ++axis) {
    Dim extent = shapeOf(x)[axis];
    if (axes.empty() ? extent == 1 : llvm::is_contained(axes, axis)) {
      x = n.conform(x, axis, 1, "a squeezed axis must have extent 1");
      continue;
    }
    if (axes.empty() && !extent.isConstant())
      n.requireAtMost(2, extent,
                      "with no axes given, the rank must not depend on a dynamic extent");
    shape.push_back(extent);
  }
  n.emit(n.reshape(x, shape));
}

void importUnsqueeze(Node &n) {
  Value x = n.input(0);
  Extents axes = n.has("axes") ? n.integers("axes", {}) : n.integersInput(1);
  axes = n.checkAxes(axes, rankOf(x) + std::ssize(axes));
  llvm::sort(axes);
  Dims shape(shapeOf(x));
  for (int64_t axis : axes)
    shape.insert(shape.begin() + axis, 1);
  n.emit(n.reshape(x, shape));
}

void importTranspose(Node &n) {
  Value x = n.input(0);
  auto reversed = llvm::to_vector(llvm::reverse(llvm::seq(rankOf(x))));
  Extents permutation = n.checkAxes(n.integers("perm", reversed), rankOf(x));
  if (std::ssize(permutation) != rankOf(x))
    n.fail("perm has {} axes, but the input has {}", permutation.size(), rankOf(x));
  n.emit(n.transpose(x, permutation));
}

void importExpand(Node &n) {
  Dims shape = n.shapeInput(1, [&](Value given) {
    int64_t rank = *shapeOf(given)[0].getConstant();
    Dims own(rank, 1);
    llvm::append_range(own, shapeOf(n.input(0)));
    return n.map({given, n.extents(ArrayRef(own).take_back(rank))},
                 [](Expr a, Expr kept) { return select(equal(a, 1), kept, a); });
  });
  Value x = n.repeatIfSingle(n.input(0), shape);
  n.emit(n.broadcast(x, n.broadcastShapes(shapeOf(x), shape)));
}

void importTile(Node &n) {
  Value x = n.input(0);
  Dims repeats = n.shapeInput(1);
  if (std::ssize(repeats) != rankOf(x))
    n.fail("there are {} repeats for {} axes", repeats.size(), rankOf(x));
  for (int64_t axis = 0; axis < std::ssize(repeats); ++axis)
    if (repeats[axis] != 1)
      x = n.mergeAxes(n.repeat(x, axis, repeats[axis]), axis, axis + 2);
  n.emit(x);
}

void importConcat(Node &n) {
  SmallVector<Value> parts;
  // PyTorch lets an empty vector, which is how a cache starts, join tensors of any rank.
  for (size_t i = 0; i < n.inputCount(); ++i)
    if (shapeOf(n.input(i)) != ArrayRef(Dim(0)))
      parts.push_back(n.input(i));
  if (parts.empty())
    parts.push_back(n.input(0));
  n.emit(n.concat(parts, n.checkAxis(n.get<int64_t>("axis"), rankOf(parts.front()))));
}

/// Chooses the operand that is smaller unless an input is empty, so that `x[:, -1:]` has extent 1
/// and not `min(seq, 1)`.
Dim smaller(Node &n, const Dim &a, const Dim &b) {
  if (n.provablyAtMost(a, b) || n.provablyAtMost(b, a))
    return n.provablyAtMost(a, b) ? a : b;
  StringRef why = "the slice must not be cut short by an empty input";
  if (n.assumeAtMost(a, b, why))
    return a;
  return n.assumeAtMost(b, a, why) ? b : n.simplify(min(a, b));
}

/// A bound of a slice, counted from the start of the axis. Where a clamp is undecided, the bound
/// without it often serves as well. That keeps the extent from occurring twice in the slice's own,
/// which would double its size with each slice of a slice.
struct Bound {
  Bound(const Dim &value) : clamped(value), unraised(value), unlowered(value) {}

  Dim clamped, unraised, unlowered;
};

/// Counts a negative bound from the end, and clamps it between `low` and `high`.
Bound placeBound(Node &n, Dim bound, const Dim &extent, const Dim &low, const Dim &high) {
  // Exporters write "to the end" as the largest int32 or int64.
  if (std::optional<int64_t> fixed = bound.getConstant();
      fixed && !extent.isConstant() && (*fixed >= INT32_MAX || *fixed <= -INT32_MAX)) {
    if (int64_t reach = *fixed > 0 ? *fixed : -(*fixed + 1); reach < maxElementCount)
      n.checkAtLaunch(extent, reach, "the axis must not be longer than the slice's bound");
    return *fixed > 0 ? high : low;
  }
  StringRef why = "a bound of the slice must not change its sign";
  if (n.assumeAtMost(0, bound, why)) {
    Bound placed = smaller(n, bound, high);
    placed.unlowered = placed.clamped == high ? high : bound;
    return placed;
  }
  bool negative = n.assumeAtMost(bound, -1, why);
  bound += negative ? extent : extent * min(max(-bound, 0), 1);
  Bound placed = n.provablyAtMost(bound, low) ? low : -smaller(n, -bound, -low);
  if (!negative)
    return smaller(n, placed.clamped, high);
  placed.unraised = placed.clamped == low ? low : bound;
  return placed;
}

/// The length of `x[start:end]`, if that only leaves out elements at the ends of a dynamic axis. It
/// is dynamic in any case, so nothing would be gained by assuming that the axis is not empty.
std::optional<Dim> getTrimmedLength(Node &n, const Dim &extent, const Dim &start, const Dim &end) {
  int64_t from = start.getConstant().value_or(-1), to = end.getConstant().value_or(0);
  if (extent.isConstant() || from < 0 || from >= INT32_MAX || to <= -INT32_MAX ||
      (to >= 0 && to < INT32_MAX))
    return std::nullopt;
  Dim stop = to < 0 ? extent + to : placeBound(n, end, extent, 0, extent).clamped;
  return -n.simplify(min(from - stop, 0));
}

Value sliceAxis(Node &n, Value x, int64_t axis, const Dim &start, const Dim &end, int64_t step) {
  Dim extent = shapeOf(x)[axis];
  if (extent == 0)
    return x;
  auto take = [&](const Dim &first, const Dim &span) {
    Dim count = n.simplify(ceilDiv(span, std::abs(step)));
    return n.slice(x, axis, count == 0 ? 0 : first, count, step);
  };
  if (auto length = step > 0 ? getTrimmedLength(n, extent, start, end) : std::nullopt)
    return take(start, *length);
  if (step < 0 && start == -1 && end.getConstant().value_or(0) <= -maxElementCount - 1)
    return take(extent - 1, extent);
  if (step < 0)
    n.requireAtMost(1, extent, "a partly reversed axis must not be empty");
  Dim high = step > 0 ? extent : extent - 1;
  Bound from = placeBound(n, start, extent, 0, high);
  Bound to = placeBound(n, end, extent, step > 0 ? 0 : -1, high);
  // A start beyond the axis, or an end before it, leaves nothing whether it is clamped or not.
  Dim first = step > 0 ? from.unlowered : from.clamped;
  Dim distance = step > 0 ? to.unraised - first : first - to.unlowered;
  if (step > 0 && from.unraised != from.clamped)
    distance = n.simplify(min(to.unraised - from.unraised, to.unraised));
  return take(first, -smaller(n, -distance, 0));
}

/// The same for bounds that depend on data. Only the number of elements is read back.
Value sliceAxisOnDevice(Node &n, Value x, int64_t axis, Value start, Value end, int64_t step) {
  Dim extent = shapeOf(x)[axis];
  auto place = [&](Value bound, double lowest) {
    return n.map({bound, n.extent(extent)}, [&](Expr at, Expr size) {
      return minimum(maximum(select(at < 0, at + size, at), lowest), step > 0 ? size : size - 1);
    });
  };
  Value first = place(start, 0), stride = n.extent(step);
  Value count =
      n.map({first, place(end, step > 0 ? 0 : -1), stride}, [&](Expr from, Expr to, Expr by) {
        Expr span = step > 0 ? to - from : from - to;
        return select(span > 0, (span - 1) / abs(by) + 1, 0);
      });
  Dim length = n.measure(count, extent, fmt::format(".{}", axis));
  if (n.getKnownDim(start) == Dim(0) && step == 1)
    return n.slice(x, axis, 0, length);
  return n.take(x, axis, n.map({first, n.iota(length, 0), stride}, [](Expr from, Expr i, Expr by) {
    return from + i * by;
  }));
}

void importSlice(Node &n) {
  Value x = n.input(0), starts = n.input(1, Integers), ends = n.input(2, Integers);
  Dim count = product(shapeOf(starts));
  int64_t length = std::min<int64_t>(count.getConstant().value_or(0), maxRank + 1);
  Extents axes = n.hasInput(3) ? n.integersInput(3) : llvm::to_vector<4>(llvm::seq(length));
  Extents steps = n.hasInput(4) ? n.integersInput(4) : Extents(length, 1);
  if (!llvm::all_equal<Dim>({count, product(shapeOf(ends)), std::ssize(axes), std::ssize(steps)}))
    n.fail("starts, ends, axes and steps must be equally long");
  for (size_t input : {1, 2})
    if (!n.dependsOnData(input))
      n.knownInput(input);
  for (auto [i, axis, step] : llvm::enumerate(n.checkAxes(axes, rankOf(x)), steps)) {
    if (step == 0 || step == INT64_MIN)
      n.fail("a step cannot be {}", step);
    Value start = n.elementOf(starts, i), end = n.elementOf(ends, i);
    std::optional<Dim> from = n.getKnownDim(start), to = n.getKnownDim(end);
    x = from && to ? sliceAxis(n, x, axis, *from, *to, step)
                   : sliceAxisOnDevice(n, x, axis, start, end, step);
  }
  n.emit(x);
}

/// Pads by reading the axis at positions that are folded back into it.
Value padFromInside(Node &n, Value x, int64_t axis, const Dim &before, const Dim &after,
                    StringRef mode) {
  Dim extent = shapeOf(x)[axis];
  if (before + after == 0)
    return x;
  n.requireAtMost(1, extent, "the padded axis must not be empty");
  // Offsets stay symbolic only through min, max, and remainders of what cannot be negative.
  Dim reach = mode == "wrap" ? extent : extent - 1;
  bool foldsOnce = n.provablyAtMost(before, reach) && n.provablyAtMost(after, reach);
  Value positions =
      n.map({n.iota(before + extent + after, 0), n.extent(before), n.extent(extent)},
            [&](Expr i, Expr shift, Expr count) {
              if (mode == "edge")
                return minimum(maximum(i - shift, 0), count - 1);
              if (mode == "wrap")
                return (i + (foldsOnce ? count - shift : shift * (count - 1))) % count;
              Expr period = foldsOnce ? 2 * count - 2 : maximum(2 * count - 2, 1);
              Expr phase =
                  foldsOnce ? maximum(i - shift, shift - i) : (i + shift * (period - 1)) % period;
              // The bound shows the gather that no position counts from the end.
              return maximum(minimum(phase, period - phase), 0);
            });
  return n.take(x, axis, positions);
}

void importPad(Node &n) {
  Value x = n.input(0);
  StringRef mode = n.choice("mode", {"constant", "reflect", "edge", "wrap"});
  Dims pads = n.dimsInput(1);
  Value value = n.hasInput(2) ? n.scalarInput(2) : n.fill({}, elementTypeOf(x), 0);
  n.requireSameType(x, value);
  Extents axes = n.hasInput(3) ? n.checkAxes(n.integersInput(3), rankOf(x))
                               : llvm::to_vector<4>(llvm::seq(rankOf(x)));
  if (pads.size() != 2 * axes.size())
    n.fail("there are {} pads for {} axes", pads.size(), axes.size());
  for (auto [i, axis] : llvm::enumerate(axes)) {
    // A negative pad crops the axis.
    Dim cutBefore = -smaller(n, pads[i], 0), cutAfter = -smaller(n, pads[axes.size() + i], 0);
    Dim before = pads[i] + cutBefore, after = pads[axes.size() + i] + cutAfter;
    auto cut = [&](Value y) {
      n.requireAtMost(cutBefore + cutAfter, shapeOf(y)[axis], "negative pads must fit the axis");
      return n.slice(y, axis, cutBefore, shapeOf(y)[axis] - cutBefore - cutAfter);
    };
    x = mode == "constant" ? cut(n.pad(x, axis, before, after, value))
                           : padFromInside(n, cut(x), axis, before, after, mode);
  }
  n.emit(x);
}

void importCenterCropPad(Node &n) {
  Value x = n.input(0);
  Dims shape = n.shapeInput(1);
  Extents axes = n.checkAxes(n.integers("axes", llvm::to_vector(llvm::seq(rankOf(x)))), rankOf(x));
  if (shape.size() != axes.size())
    n.fail("there are {} extents for {} axes", shape.size(), axes.size());
  for (auto [axis, wanted] : llvm::zip(axes, shape)) {
    Dim missing = n.simplify(max(wanted - shapeOf(x)[axis], 0));
    Dim excess = n.simplify(max(shapeOf(x)[axis] - wanted, 0));
    Dim before = floorDiv(missing, 2);
    x = n.pad(x, axis, before, missing - before, n.fill({}, elementTypeOf(x), 0));
    x = n.slice(x, axis, floorDiv(excess, 2), wanted);
  }
  n.emit(x);
}

void importReverseSequence(Node &n) {
  Value x = n.input(0, Anything, 2);
  Extents axes = n.checkAxes({n.integer("batch_axis", 1), n.integer("time_axis", 0)}, 2);
  int64_t batch = axes[0], time = axes[1];
  Dim steps = shapeOf(x)[time];
  Value lengths = n.conform(n.input(1, Indices), shapeOf(x)[batch], "each sample needs a length");
  lengths = n.checkOnDevice(lengths, 0, steps, fmt::format(", but there are {} steps", steps));
  Value positions =
      n.map({n.iota(shapeOf(x), time), n.padRank(lengths, rankOf(x) - batch)},
            [](Expr step, Expr length) { return select(step < length, length - 1 - step, step); });
  n.emit(n.gather(x, shapeOf(x), llvm::map_to_vector(llvm::seq(rankOf(x)), [&](int64_t axis) {
                    return Subscript{axis == time ? positions : Value(), axis};
                  })));
}

Dim getBlockSize(Node &n) {
  Dim size = n.get<int64_t>("blocksize");
  n.requireAtMost(1, size, "the block size must be positive");
  return size;
}

void importDepthToSpace(Node &n) {
  Value x = n.input(0, Anything, 4, 4);
  Dim block = getBlockSize(n);
  Dim depth = n.divide(shapeOf(x)[1], block * block, "the blocks must divide the channels");
  x = n.choice("mode", {"DCR", "CRD"}) == "DCR"
          ? n.transpose(n.reshapeAxes(x, 1, 2, {block, block, depth}), {0, 3, 4, 1, 5, 2})
          : n.transpose(n.reshapeAxes(x, 1, 2, {depth, block, block}), {0, 1, 4, 2, 5, 3});
  n.emit(n.mergeAxes(n.mergeAxes(x, 4, 6), 2, 4));
}

void importSpaceToDepth(Node &n) {
  Value x = n.input(0, Anything, 4, 4);
  Dim block = getBlockSize(n);
  auto blocks = [&](int axis) { return n.divide(shapeOf(x)[axis], block, "blocks must be whole"); };
  Value tiled = n.reshapeAxes(x, 2, 4, {blocks(2), block, blocks(3), block});
  tiled = n.choice("mode", {"DCR", "CRD"}) == "DCR" ? n.transpose(tiled, {0, 3, 5, 1, 2, 4})
                                                    : n.transpose(tiled, {0, 1, 3, 5, 2, 4});
  n.emit(n.mergeAxes(tiled, 1, 4));
}

} // namespace

OperatorTable getViewOperators() {
  static const Operator table[] = {
      {"CenterCropPad", 2, importCenterCropPad, "axes"},
      {"Concat", anyNumber, importConcat, "axis"},
      {"DepthToSpace", 1, importDepthToSpace, "blocksize mode"},
      {"Expand", 2, importExpand},
      {"Flatten", 1, importFlatten, "axis"},
      {"Identity", 1, [](Node &n) { n.emit(n.binding(0)); }},
      {"Pad", 4, importPad, "mode"},
      {"Reshape", 2, importReshape, "allowzero",
       "Without allowzero, a run is refused if a dynamic 0 would copy another extent."},
      {"ReverseSequence", 2, importReverseSequence, "batch_axis time_axis"},
      {"Slice", 5, importSlice, "",
       "Steps are constant, and a dynamic axis that is partly reversed is not empty."},
      {"SpaceToDepth", 1, importSpaceToDepth, "blocksize mode"},
      {"Squeeze", 2, importSqueeze, "axes", "With no axes, dynamic extents must exceed 1."},
      {"Tile", 2, importTile},
      {"Transpose", 1, importTranspose, "perm"},
      {"Unsqueeze", 2, importUnsqueeze, "axes"},
  };
  return table;
}

} // namespace warpsmith::import
