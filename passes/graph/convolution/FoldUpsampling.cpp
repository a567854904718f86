// `--graph-fold-upsampling`. Neighbouring taps on an image whose pixels repeat read the same pixel,
// so their weights can be added beforehand. Which taps do depends on the output's phase.

#include "dialects/graph/Model.h"
#include "dialects/graph/Phases.h"
#include "dialects/graph/evaluate/Symbolic.h"
#include "passes/graph/Passes.h"
#include "passes/graph/convolution/Convolutions.h"
#include "passes/graph/weights/ConstantColumns.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_FOLDUPSAMPLING
#include "passes/graph/Passes.h.inc"

namespace {

/// `f`, if an index depends on a coordinate only through its quotient by `f`, and otherwise 1.
int64_t findRepeats(ArrayRef<Dim> index, unsigned coordinate) {
  std::optional<int64_t> factor;
  auto removeQuotient = [&](const Atom &atom) -> std::optional<Dim> {
    if (atom.kind != Atom::Kind::FloorDiv || atom.lhs != Dim::coordinate(coordinate))
      return std::nullopt;
    factor = factor ? factor : atom.rhs.getConstant();
    return factor && atom.rhs == *factor ? std::optional(Dim(0)) : std::nullopt;
  };
  bool repeats = llvm::none_of(
      index, [&](const Dim &at) { return at.substitute(removeQuotient).dependsOn(coordinate); });
  return repeats ? factor.value_or(1) : 1;
}

/// A gather that only repeats each element along some axes, as views; or null.
Value spellAsViews(GatherOp op, const Ranges &ranges) {
  Value source = op.getSource();
  if (rankOf(source) != rankOf(op))
    return nullptr;
  Dims single, repeated;
  for (auto [axis, subscript] : llvm::enumerate(op.getSubscripts())) {
    std::optional<Dim> at =
        subscript.index ? getFormula(subscript.index, ranges) : Dim::coordinate(subscript.axis);
    const Dim &extent = shapeOf(source)[axis];
    int64_t factor = at ? findRepeats(*at, axis) : 1;
    if (at != floorDiv(Dim::coordinate(axis), factor) || shapeOf(op)[axis] != extent * factor)
      return nullptr;
    single.push_back(extent);
    repeated.push_back(extent);
    if (factor > 1) {
      single.push_back(1);
      repeated.push_back(factor);
    }
  }
  ViewBuilder builder(op.getLoc(), op);
  return builder.reshape(builder.broadcast(builder.reshape(source, single), repeated), shapeOf(op));
}

/// One spatial axis of the convolution of the small image.
struct FoldedAxis {
  int64_t factor, oldTaps, taps, dilation;
  /// The old padding, in pixels of the enlarged image.
  int64_t before;

  /// The pixel that an old tap reads, counted from the output's position in the small image.
  int64_t pixelOf(int64_t phase, int64_t tap) const {
    return llvm::divideFloorSigned(phase + tap * dilation - before, factor);
  }
  int64_t newTapOf(int64_t phase, int64_t tap) const {
    return factor == 1 ? tap : pixelOf(phase, tap) - pixelOf(phase, 0);
  }
};

/// An axis along which nothing is gained has a factor of 1.
FoldedAxis foldAxis(UnfoldOp windows, size_t axis, ArrayRef<Dim> sourceIndex) {
  // Each phase has a filter of its own.
  constexpr int64_t mostPhases = 4;
  int64_t taps = windows.getTaps()[axis].constantTerm();
  FoldedAxis kept{1, taps, taps, windows.getDilations()[axis], 0}, folded = kept;
  folded.factor = findRepeats(sourceIndex, windows.getLeadRank() + axis);
  if (folded.factor == 1 || folded.factor > mostPhases || windows.getStrides()[axis] != 1 ||
      !windows.getBefore()[axis].isConstant() ||
      !windows.getExtents()[axis].divideExactly(folded.factor) ||
      !windows.getPositions()[axis].divideExactly(folded.factor))
    return kept;
  folded.before = windows.getBefore()[axis].constantTerm();
  folded.taps = 1;
  for (int64_t phase = 0; phase < folded.factor; ++phase)
    folded.taps = std::max(folded.taps, folded.newTapOf(phase, taps - 1) + 1);
  return folded.taps < taps ? folded : kept;
}

/// The rows `[batch..., phases..., filters]` of the summed weights. Null if the weights are not
/// constant, or if a sum leaves their type's range.
Value sumTaps(ViewBuilder &builder, Value weights, ArrayRef<FoldedAxis> axes) {
  // Codes would be stored wide.
  if (!skipViews(weights).getDefiningOp<ConstantOp>() || elementTypeOf(weights).isInteger())
    return nullptr;
  Value stacked = builder.stackFilters(weights);
  std::optional<ConstantColumns> columns = ConstantColumns::of(builder.transpose(stacked));
  if (!columns)
    return nullptr;
  auto each = [&](auto member) { return llvm::map_to_vector<4>(axes, std::mem_fn(member)); };
  Extents factors = each(&FoldedAxis::factor), oldTaps = each(&FoldedAxis::oldTaps);
  std::vector<Extents> newTaps;
  forEachCoordinate(factors, [&](ArrayRef<int64_t> phases) {
    Extents &places = newTaps.emplace_back();
    forEachCoordinate(oldTaps, [&](ArrayRef<int64_t> taps) {
      int64_t &place = places.emplace_back(0);
      for (auto [axis, phase, tap] : llvm::zip(axes, phases, taps))
        place = place * axis.taps + axis.newTapOf(phase, tap);
    });
  });

  int64_t phases = std::ssize(newTaps), filters = shapeOf(weights).back().constantTerm();
  int64_t channels = shapeOf(stacked).back().constantTerm() / llvm::product_of(oldTaps);
  int64_t depth = llvm::product_of(each(&FoldedAxis::taps)) * channels;
  auto element = cast<FloatType>(elementTypeOf(weights));
  double largest = APFloat::getLargest(element.getFloatSemantics()).convertToDouble();
  ConstantRows rows(element, shapeOf(stacked).front().constantTerm() * phases, depth);
  std::atomic<bool> overflows = false;
  columns->forEach([&](int64_t column, const Array &filter) {
    for (int64_t phase = 0; phase < phases; ++phase) {
      std::vector<Scalar> sums(depth);
      const Scalar *next = filter.elements.data();
      for (int64_t place : newTaps[phase])
        for (Scalar &sum : MutableArrayRef(sums).slice(place * channels, channels))
          sum.real += (next++)->real;
      if (llvm::any_of(sums, [&](Scalar sum) { return std::abs(sum.real) > largest; }))
        overflows = true;
      rows.set((column / filters * phases + phase) * filters + column % filters, std::move(sums));
    }
  });
  if (overflows)
    return nullptr;
  return std::move(rows).create(builder, builder.getLoc(), getWeightName(weights) + ".phases");
}

/// The windows of the small image, with an axis for each phase after the first `batchRank` axes.
UnfoldOp unfoldPhases(ViewBuilder &builder, UnfoldOp windows, ArrayRef<FoldedAxis> axes,
                      size_t batchRank) {
  size_t lead = windows.getLeadRank(), rank = axes.size();
  Dims small(shapeOf(windows.getInput())), shape(shapeOf(windows)), phases;
  Dims before(windows.getBefore()), after(windows.getAfter());
  Extents steps(small.size(), 1), dilations(windows.getDilations());
  for (auto [i, axis] : llvm::enumerate(axes)) {
    phases.push_back(axis.factor);
    if (axis.factor == 1)
      continue;
    steps[lead + i] = axis.factor;
    small[lead + i] = floorDiv(small[lead + i], axis.factor);
    shape[lead + i] = floorDiv(shape[lead + i], axis.factor);
    shape[lead + rank + i] = axis.taps;
    dilations[i] = 1;
    auto paddingOf = [&](int64_t phase) { return -axis.pixelOf(phase, 0); };
    before[i] =
        lookUpByPhase(llvm::map_to_vector(llvm::seq(axis.factor), paddingOf), batchRank + i);
    after[i] = shape[lead + i] + axis.taps - 1 - small[lead + i] - before[i];
  }
  Value image = SliceOp::create(builder, typeOf(windows.getInput()).withShape(small),
                                windows.getInput(), Dims(small.size()), steps);
  auto withPhases = [&](Dims dims, ArrayRef<Dim> added) {
    dims.insert(dims.begin() + batchRank, added.begin(), added.end());
    return dims;
  };
  image = builder.broadcast(builder.reshape(image, withPhases(small, Dims(rank, 1))),
                            withPhases(small, phases));
  return UnfoldOp::create(builder, windows.getType().withShape(withPhases(shape, phases)), image,
                          windows.getStrides(), dilations, before, after);
}

Value foldIntoProduct(DotOp dot, const Ranges &ranges) {
  UnfoldOp windows = UnfoldOp::findBehind(dot.getLhs());
  ArrayRef<Dim> batch = shapeOf(dot).drop_back(2);
  if (!windows || batch.size() > windows.getLeadRank() ||
      shapeOf(windows).take_front(batch.size()) != batch ||
      llvm::any_of(windows.getBefore(), std::mem_fn(&Dim::hasCoordinates)))
    return nullptr;
  ArrayRef<Dim> large = shapeOf(windows.getInput());
  Dims index =
      skipViews({windows.getInput(), coordinatesOf(large)}, ranges.withDomain(large)).index;
  size_t rank = windows.getSpatialRank();
  auto axes = llvm::map_to_vector(llvm::seq(rank),
                                  [&](size_t axis) { return foldAxis(windows, axis, index); });
  ViewBuilder builder(dot.getLoc(), dot);
  bool gains = llvm::any_of(axes, [](const FoldedAxis &axis) { return axis.factor > 1; });
  Value filters = gains ? sumTaps(builder, dot.getRhs(), axes) : nullptr;
  if (!filters)
    return nullptr;

  UnfoldOp phased = unfoldPhases(builder, windows, axes, batch.size());
  ArrayRef<Dim> newBatch = shapeOf(phased).take_front(batch.size() + rank);
  auto batched = [&](ArrayRef<Dim> rest) {
    return llvm::to_vector<4>(llvm::concat<const Dim>(newBatch, rest));
  };
  Dims image{product(large.take_front(windows.getLeadRank()).drop_front(batch.size()))};
  llvm::append_range(image, phased.getPositions());
  Dim rows = product(image), depth = shapeOf(filters).back(), columns = shapeOf(dot).back();
  Value left = builder.reshape(phased, batched({rows, depth}));
  Value right = builder.unstackFilters(filters, batched({depth, columns}));
  Value sums = builder.rebuild(dot, {left, right}, batched({rows, columns}))->getResult(0);
  image.push_back(columns);
  sums = builder.permute(builder.reshape(sums, batched(image)),
                         getInterleaving(std::ssize(batch), std::ssize(axes)));
  return builder.reshape(sums, shapeOf(dot));
}

struct FoldUpsampling : impl::FoldUpsamplingBase<FoldUpsampling> {
  void rewrite(Block &body, const Ranges &ranges) override {
    if (!hasWindows(body))
      return;
    for (Operation &op : body) {
      Value folded = TypeSwitch<Operation *, Value>(&op)
                         .Case([&](GatherOp gather) { return spellAsViews(gather, ranges); })
                         .Case([&](DotOp dot) { return foldIntoProduct(dot, ranges); })
                         .Default(nullptr);
      if (folded)
        op.getResult(0).replaceAllUsesWith(folded);
    }
    eraseDeadOps(body);
  }
};

} // namespace
} // namespace warpsmith::graph
