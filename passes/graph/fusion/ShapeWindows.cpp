// `--graph-shape-windows`. A kernel fetches one tap of a window in panels of 32 to 128 bytes, and
// takes about as long for a narrow panel as for a wide one. So this makes each tap whole panels,
// as wide as pays, and gives the filters zeros for whatever it adds.

#include "dialects/graph/Constants.h"
#include "dialects/graph/Model.h"
#include "passes/graph/Passes.h"
#include "passes/graph/rewrite/IndexMaps.h"
#include "passes/graph/simplify/Rewrites.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_SHAPEWINDOWS
#include "passes/graph/Passes.h.inc"

namespace {

constexpr int64_t narrowestPanel = 32, widestPanel = 128;

/// Roughly the cycles that an SM takes for a tap of `bytes` in one window. The first `filled` of
/// them are a pixel, and a panel that straddles two lines of that takes two requests.
double costOfTap(int64_t bytes, int64_t filters, int64_t filled = 0) {
  constexpr double perPanel = 2, perLoosePiece = 4, bytesTimesFiltersPerCycle = 4096;
  constexpr int64_t fewestFilters = 8, widestTile = 256;
  int64_t panel = std::gcd(bytes, widestPanel), panels = bytes / panel;
  double straddling = 1.0 * filled / panel * (panel - std::gcd(filled, panel)) / widestPanel;
  double fetching = (panels + straddling) * (panel < narrowestPanel ? perLoosePiece : perPanel);
  return std::hypot(fetching, bytes * std::clamp(filters, fewestFilters, widestTile) /
                                  bytesTimesFiltersPerCycle);
}

struct Axis {
  Dim count;
  int64_t taps = 1, stride = 1, dilation = 1;
  Dim before, after;
};

class Shaper {
public:
  Shaper(DotOp dot, UnfoldOp windows, const Ranges &ranges)
      : dot(dot), builder(dot.getLoc(), dot), ranges(ranges), images(windows.getInput()),
        batch(shapeOf(dot).drop_back(2)), elementBytes(getStorageBits(elementTypeOf(images)) / 8) {
    for (auto [i, taps] : llvm::enumerate(windows.getTaps()))
      axes.push_back({windows.getPositions()[i], taps.constantTerm(), windows.getStrides()[i],
                      windows.getDilations()[i], windows.getBefore()[i], windows.getAfter()[i]});
    Dims shape = batch;
    shape.append({shapeOf(dot).back(), product(windows.getTaps()), channels()});
    filters = builder.reshape(builder.transpose(dot.getRhs()), shape);
  }

  /// Sums that replace the product's, or null if its windows are fine as they are.
  Value run() {
    if (std::optional<size_t> groups = findGroups())
      // Depthwise filters have a kernel of their own.
      return channels() == 1 ? nullptr : multiplyGroups(*groups);
    Value given = images;
    if (isThin())
      mergeLastTaps();
    else
      alignPixels();
    int64_t slots = chooseSlots();
    return images == given && slots == channels() ? nullptr : multiply(slots);
  }

private:
  int64_t channels() const { return shapeOf(images).back().constantTerm(); }
  int64_t countFilters() const { return ranges.bounds(shapeOf(filters)[batch.size()]).hi; }

  /// The batch axis along which the products read other images, and not other phases of the same.
  std::optional<size_t> findGroups() const {
    ArrayRef<Dim> shape = shapeOf(images);
    if (shape.drop_back(axes.size() + 1).take_front(batch.size()) != ArrayRef(batch))
      return std::nullopt;
    Dims source = skipViews({images, coordinatesOf(shape)}, ranges.withDomain(shape)).index;
    for (size_t axis = 0; axis < batch.size(); ++axis) {
      auto moves = [&](const Dim &value) { return value.dependsOn(axis); };
      if (batch[axis].isConstant() && llvm::any_of(source, moves) &&
          llvm::none_of(axes, [&](const Axis &along) { return moves(along.before); }))
        return axis;
    }
    return std::nullopt;
  }

  /// How many groups one product should take. Any that are left over take one more.
  int64_t choosePacking(int64_t groups) const {
    auto costOfPack = [&](int64_t count) {
      return count ? shapeOf(filters).end()[-2].constantTerm() *
                         costOfTap(count * channels() * elementBytes, count * countFilters())
                   : 0;
    };
    auto costOf = [&](int64_t count) {
      // Work that follows two products cannot join them, and takes a pass of its own.
      constexpr double passCyclesPerByte = 0.15;
      double joining = passCyclesPerByte * groups * countFilters() * elementBytes;
      int64_t packs = groups / count, leftOver = groups % count;
      return packs * costOfPack(count) + costOfPack(leftOver) + (leftOver ? joining : 0);
    };
    int64_t best = 1;
    for (int64_t count = 2; count <= groups && count * countFilters() <= widestPanel; ++count)
      if (costOf(count) < costOf(best))
        best = count;
    return best;
  }

  Value multiplyGroups(size_t axis) {
    int64_t groups = batch[axis].constantTerm(), packed = choosePacking(groups);
    int64_t rest = groups % packed;
    if (rest == 0)
      return packed == 1 ? nullptr : multiplyPacks(axis, packed);

    // The two results are joined channels-last, so that they can be stored in place.
    size_t last = batch.size();
    auto multiplySome = [&](int64_t first, int64_t count, int64_t each) {
      Shaper some = *this;
      some.batch[axis] = count;
      some.images = builder.sliceAxis(images, axis, first, count);
      some.filters = builder.sliceAxis(filters, axis, first, count);
      return builder.reshapeAxes(builder.moveAxis(some.multiplyPacks(axis, each), axis, last), last,
                                 2, {count * shapeOf(dot).back()});
    };
    Value most = multiplySome(0, groups - rest, packed);
    Value all = builder.concat({most, multiplySome(groups - rest, rest, rest)}, last);
    return builder.moveAxis(builder.reshapeAxes(all, last, 1, {groups, shapeOf(dot).back()}), last,
                            axis);
  }

  Value multiplyPacks(size_t axis, int64_t packed) {
    Dim groups = batch[axis];
    packGroups(axis, packed);
    // An empty slot would take a channel of the next pack.
    Value sums = multiply(batch[axis] == 1 ? chooseSlots() : channels());
    size_t last = rankOf(sums) - 1;
    sums = builder.reshapeAxes(sums, last, 1, {packed, shapeOf(dot).back()});
    return builder.reshapeAxes(builder.moveAxis(sums, last, axis + 1), axis, 2, {groups});
  }

  /// Makes neighbouring groups one, with block-diagonal filters.
  void packGroups(size_t axis, int64_t packed) {
    int64_t own = channels();
    batch[axis] = floorDiv(batch[axis], packed);
    auto besideLast = [&](Value x) {
      return builder.moveAxis(builder.reshapeAxes(x, axis, 1, {batch[axis], packed}), axis + 1,
                              rankOf(x) - 1);
    };
    images = builder.reshapeAxes(besideLast(images), rankOf(images) - 1, 2, {packed * own});

    // Pads each row to `packed + 1` blocks, and reads the result in rows of `packed` blocks. That
    // shifts row `i` by `i` blocks, onto the diagonal.
    size_t row = rankOf(filters) - 1;
    Value skewed = padLast(besideLast(filters), (packed + 1) * own);
    skewed = builder.reshapeAxes(skewed, row, 2, {packed * (packed + 1) * own});
    skewed = builder.sliceAxis(skewed, row, 0, packed * packed * own);
    Value blocks = builder.reshapeAxes(skewed, row, 1, {packed, packed * own});
    filters = builder.reshapeAxes(builder.moveAxis(blocks, row, batch.size()), batch.size(), 2,
                                  {packed * shapeOf(filters)[batch.size()]});
  }

  /// A stride beyond the taps would only add padding to the copy.
  bool isThin() const {
    const Axis &last = axes.back();
    return channels() * elementBytes <= narrowestPanel && last.taps > 1 && last.dilation == 1 &&
           last.stride <= last.taps && batch.empty();
  }

  /// The taps along the last axis lie side by side, so they can be one tap of overlapping pixels.
  /// That takes a copy in which the padding is there, and each window starts on 16 bytes.
  void mergeLastTaps() {
    Axis &last = axes.back();
    int64_t unit = lineAlignment / elementBytes;
    int64_t wide = llvm::alignTo(channels(), unit / std::gcd(unit, last.stride));
    Dim extent = (last.count - 1) * last.stride + int64_t(llvm::alignTo(last.taps, last.stride));
    Dim after = ranges.simplify(extent - last.before - shapeOf(images).drop_back().back());
    Value padded = pad({.count = extent, .before = last.before, .after = after}, wide);
    Value runs = unfold(padded, Axis{last.count, last.taps, last.stride}, wide);
    images = builder.reshapeAxes(runs, rankOf(runs) - 2, 2, {last.taps * wide});
    filters = builder.reshapeAxes(padLast(filters, wide), 1, 2,
                                  {floorDiv(shapeOf(filters)[1], last.taps), last.taps * wide});
    last = {.count = last.count};
  }

  /// Copies pixels that do not start on 16 bytes.
  void alignPixels() {
    int64_t wide = llvm::alignTo(channels(), lineAlignment / elementBytes);
    if (wide != channels())
      images = pad({.count = shapeOf(images).drop_back().back()}, wide);
  }

  int64_t chooseSlots() const {
    int64_t bytes = channels() * elementBytes, best = llvm::alignTo(bytes, narrowestPanel);
    for (int64_t panel = narrowestPanel; panel <= widestPanel; panel *= 2)
      if (int64_t padded = llvm::alignTo(bytes, panel);
          costOfTap(padded, countFilters(), bytes) < costOfTap(best, countFilters(), bytes))
        best = padded;
    return best / elementBytes;
  }

  Value multiply(int64_t slots) {
    Value right = padLast(filters, slots);
    Dim depth = product(shapeOf(right).take_back(2));
    right = builder.transpose(precompute(builder.reshapeAxes(right, batch.size() + 1, 2, {depth})));
    Dims shape = batch;
    shape.append({shapeOf(dot).drop_back().back(), depth});
    Value left = builder.reshape(unfold(images, axes, slots), shape);
    shape.back() = shapeOf(right).back();
    return DotOp::create(builder, dot.getType().withShape(shape), left, right);
  }

  /// A constant with the same elements, if `x` only rearranges constants.
  Value precompute(Value x) {
    Value source = skipViews(dot.getRhs());
    auto constant = source.getDefiningOp<ConstantOp>();
    if (!constant || !hasData(constant) || !typeOf(x).getStaticShape())
      return x;
    Value folded = foldSubgraph(builder, x.getDefiningOp());
    return folded ? folded : x;
  }

  Value unfold(Value x, ArrayRef<Axis> along, int64_t slots) {
    auto each = [&](auto member) { return llvm::map_to_vector<4>(along, std::mem_fn(member)); };
    Dims shape(shapeOf(x).drop_back(along.size() + 1));
    llvm::append_range(shape, each(&Axis::count));
    llvm::append_range(shape, each(&Axis::taps));
    shape.push_back(slots);
    return UnfoldOp::create(builder, typeOf(x).withShape(shape), x, each(&Axis::stride),
                            each(&Axis::dilation), each(&Axis::before), each(&Axis::after));
  }

  /// The images with zeros around their last spatial axis, and after their channels.
  Value pad(const Axis &last, int64_t wide) {
    return builder.reshapeAxes(unfold(images, last, wide), rankOf(images) - 1, 2, {wide});
  }

  Value padLast(Value x, const Dim &extent) {
    Dims rest(shapeOf(x));
    rest.back() = extent - rest.back();
    if (rest.back() == 0)
      return x;
    return builder.concat({x, builder.identity(typeOf(x).withShape(rest))}, rankOf(x) - 1);
  }

  mutable DotOp dot;
  TensorBuilder builder;
  const Ranges &ranges;
  Value images;
  SmallVector<Axis, 3> axes;
  Dims batch;
  /// `[batch..., filters, taps, channels]`
  Value filters;
  int64_t elementBytes;
};

struct ShapeWindows : impl::ShapeWindowsBase<ShapeWindows> {
  void rewrite(Block &body, const Ranges &ranges) override {
    for (DotOp dot : llvm::to_vector(body.getOps<DotOp>())) {
      UnfoldOp windows = UnfoldOp::findBehind(dot.getLhs());
      if (!windows)
        continue;
      const Dim &channels = shapeOf(windows.getInput()).back();
      Type type = elementTypeOf(windows);
      bool hasTensorCores = isa<Float16Type, BFloat16Type, Float32Type>(type) || type.isInteger(8);
      if (hasTensorCores && channels.getConstant().value_or(0) > 0 &&
          channels == shapeOf(windows).back())
        if (Value sums = Shaper(dot, windows, ranges).run())
          dot.replaceAllUsesWith(sums);
    }
    eraseDeadOps(body);
  }
};

} // namespace
} // namespace warpsmith::graph
