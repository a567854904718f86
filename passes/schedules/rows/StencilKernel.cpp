// Builds the kernel of a stencil. A fragment has a row for each thread, and a column for each of
// the thread's channels.

#include "passes/schedules/FragmentEmitter.h"
#include "passes/schedules/rows/Stencil.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {
namespace {

/// Deals the patches to threads. Where patches or blocks do not divide the work, the last ones
/// repeat some of it and store the same bits again. No store then has a predicate, behind which
/// ptxas would move a sum's products, keeping all their inputs until then.
class PatchGrid {
public:
  PatchGrid(const StencilPatch &patch, const Layout &layout);

  Dim blocks() const { return ceilDiv(product(radices), layout.shape().row); }
  /// The first point of each thread in one of the blocks.
  Placement place(KernelBuilder &kernel, const Dim &block) const;

private:
  /// A digit of a thread's number moves it along an axis, or along the channels, up to `last`.
  struct Move {
    std::optional<unsigned> axis;
    int step = 1;
    std::optional<Dim> last;
  };
  void addDigit(const Dim &radix, Move move) {
    if (radix != 1)
      radices.push_back(radix), moves.push_back(std::move(move));
  }

  const Stencil &stencil;
  Layout layout;
  Dims radices;
  SmallVector<Move> moves;
};

class StencilEmitter {
public:
  StencilEmitter(KernelBuilder &kernel, const StencilPatch &patch, Placement origin)
      : kernel(kernel), patch(patch), stencil(patch.stencil), origin(std::move(origin)) {}
  void emit();

private:
  FragmentEmitter emitterAt(unsigned point, const Dim &tap) const;
  /// Adds the products of the taps from `firstTap` on to `sums`, which has a row of points for each
  /// filter. Calls `afterLast` for each point once it has all of them.
  void multiply(const Dim &firstTap, Values &sums, function_ref<void(unsigned)> afterLast);
  void finish(unsigned point, ValueRange sums);

  KernelBuilder &kernel;
  const StencilPatch &patch;
  const Stencil &stencil;
  Placement origin;
};

} // namespace

PatchGrid::PatchGrid(const StencilPatch &patch, const Layout &layout)
    : stencil(patch.stencil), layout(layout) {
  int width = layout.shape().column;
  Dim vectors = floorDiv(product(stencil.work.extentsOf(stencil.channels)), width);
  for (unsigned axis : stencil.outer) {
    const Dim &extent = stencil.work.domain[axis];
    size_t slide =
        std::ranges::find(stencil.slides, axis, &Stencil::Slide::axis) - stencil.slides.begin();
    if (stencil.hasStrips(width) && slide == 0)
      addDigit(floorDiv(vectors, warpSize), {.step = warpSize * width});
    int reach = slide < stencil.slides.size() ? patch.reach(slide) : 1;
    addDigit(ceilDiv(extent, reach),
             {axis, reach,
              extent.knownDivisor() % reach ? std::optional(extent - reach) : std::nullopt});
    if (reach > 1)
      addDigit(stencil.slides[slide].spacing, {axis});
  }
  addDigit(stencil.hasStrips(width) ? warpSize : vectors, {.step = width});
}

Placement PatchGrid::place(KernelBuilder &kernel, const Dim &block) const {
  Indices &indices = kernel.indices;
  auto [count, width] = layout.shape();
  // Threads are numbered in 32 bits, which makes dividing by dynamic extents much shorter.
  Dim total = product(radices), limit = blocks();
  if (!total.isConstant()) {
    kernel.requireFitsI32(limit * count);
    limit = min(limit, INT32_MAX / count);
  }
  Dim thread = indices.bind(indices.i32(block), limit) * count + Indices::row();
  if (total.knownDivisor() % count)
    thread = indices.name(min(thread, total - 1), limit * count);

  Dims origin(stencil.work.domain.size());
  Dim channel = width > 1 ? Indices::column() : 0;
  for (auto [digit, radix, move] :
       llvm::zip_equal(Indices::delinearize(thread, radices), radices, moves)) {
    Dim distance = indices.name(digit, radix) * move.step;
    (move.axis ? origin[*move.axis] : channel) +=
        move.last ? indices.name(min(distance, *move.last), *move.last + 1) : distance;
  }
  setCoordinates(origin, stencil.work, stencil.channels, channel);
  return {layout, origin, Span::ofTile(0, count, count), Span::ofTile(0, width, width)};
}

FragmentEmitter StencilEmitter::emitterAt(unsigned point, const Dim &tap) const {
  Placement placement = origin;
  placement.coordinates.back() = tap;
  for (auto [slide, steps] : llvm::zip_equal(stencil.slides, patch.points[point]))
    placement.coordinates[slide.axis] += steps * slide.spacing;
  return {kernel, stencil.work.body, std::move(placement)};
}

void StencilEmitter::multiply(const Dim &firstTap, Values &sums,
                              function_ref<void(unsigned)> afterLast) {
  size_t points = patch.points.size();
  SmallVector<int> remaining(points);
  for (const StencilPatch::Input &input : patch.inputs)
    for (auto [point, tap] : input.products)
      ++remaining[point];
  for (auto [point, count] : llvm::enumerate(remaining))
    if (count == 0)
      afterLast(point);

  auto evaluate = [&](Value value, unsigned point, int tap) {
    return emitterAt(point, firstTap + tap).evaluate(value, value.getType());
  };
  Values weights(stencil.filters.size() * patch.unrolled);
  for (const StencilPatch::Input &input : patch.inputs) {
    const Stencil::Filter &filter = stencil.filters[input.filter];
    Value element = evaluate(filter.input, input.first.point, input.first.tap);
    for (auto [point, tap] : input.products) {
      Value &weight = weights[input.filter * patch.unrolled + tap];
      if (!weight)
        weight = evaluate(filter.weight, 0, tap);
      Value &sum = sums[input.filter * points + point];
      sum = kernel.map(origin.layout, {element, weight, sum},
                       [&](ValueRange x) { return math::FmaOp::create(kernel, x[0], x[1], x[2]); });
      if (--remaining[point] == 0)
        afterLast(point);
    }
  }
}

void StencilEmitter::finish(unsigned point, ValueRange sums) {
  FragmentEmitter epilogue = emitterAt(point, 0);
  for (auto [number, filter] : llvm::enumerate(stencil.filters))
    epilogue.bind(filter.sum->getResult(0), sums[number * patch.points.size() + point]);
  for (graph::StoreOp store : stencil.work.body.getOps<graph::StoreOp>())
    epilogue.store(store);
}

void StencilEmitter::emit() {
  Values sums(stencil.filters.size() * patch.points.size(), kernel.zeros(origin.layout));
  if (patch.rounds() == 1)
    return multiply(0, sums, [&](unsigned point) { finish(point, sums); });
  sums = kernel.loop(0, patch.rounds(), sums, [&](const Dim &round, Values running) {
    multiply(round * patch.unrolled, running, [](unsigned) {});
    return running;
  });
  for (unsigned point = 0; point < patch.points.size(); ++point)
    finish(point, sums);
}

void buildStencil(KernelBuilder &kernel, const StencilPatch &patch, const Roles &roles, int width) {
  const Stencil &stencil = patch.stencil;
  int warps = roles.consumerWarps();
  Layout layout = rowMajorLayout({warps * warpSize, width}, width, 1, warps);
  auto emit = [&](const StencilPatch &each, const PatchGrid &grid) {
    StencilEmitter(kernel, each, grid.place(kernel, kernel.clusterIndex())).emit();
  };
  PatchGrid grid(patch, layout);
  // This is 1 if a patch fits in the domain, and otherwise 0.
  Dim fits = 1;
  for (auto [number, slide] : llvm::enumerate(stencil.slides))
    if (int reach = patch.reach(number); reach > 1)
      fits = min(fits, floorDiv(stencil.work.domain[slide.axis], reach));
  if (stencil.work.problem.ranges.provablyLess(0, fits)) {
    roles.launch(kernel, grid.blocks());
    return emit(patch, grid);
  }

  // Smaller images go point by point, in a loop that needs fewer registers than the patches do.
  int taps = 9;
  while (stencil.taps % taps)
    --taps;
  StencilPatch single(stencil, Unrolling(stencil, taps),
                      SmallVector<int>(stencil.slides.size(), 1));
  PatchGrid singles(single, layout);
  roles.launch(kernel, fits * grid.blocks() + (1 - fits) * singles.blocks());
  kernel.when(kernel.indices.isNonNegative(-fits), [&] { emit(single, singles); });
  kernel.when(kernel.indices.isNonNegative(fits - 1), [&] { emit(patch, grid); });
}

} // namespace warpsmith::schedules
