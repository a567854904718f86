// The stencil form's candidates and their costs.

#include "passes/schedules/parts/MmaEngine.h"
#include "passes/schedules/rows/Stencil.h"

#include <fmt/ranges.h>

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

static constexpr int warps = 4;
/// Limits on a thread's unrolled work, which keep its registers and the compile time in bounds.
static constexpr int mostProducts = 3200, mostSums = 64, mostRegisters = 208;

/// The points of a patch that `access` tells apart.
static double countPoints(const StencilPatch &patch, const Access &access) {
  double points = 1;
  for (auto [slide, size] : llvm::zip_equal(patch.stencil.slides, patch.sizes))
    points *= access.movesAlong(slide.axis) ? size : 1;
  return points;
}

/// How often a thread does `access`, for each of its channels.
static double countUses(const StencilPatch &patch, const Access &access) {
  const Stencil &stencil = patch.stencil;
  for (auto [number, filter] : llvm::enumerate(stencil.filters)) {
    if (filter.weightOps.contains(access.op))
      return stencil.taps;
    if (filter.inputOps.contains(access.op) && access.movesAlong(stencil.work.last()))
      return patch.rounds() *
             std::ranges::count(patch.inputs, number, &StencilPatch::Input::filter);
  }
  return countPoints(patch, access);
}

static void count(const StencilPatch &patch, int width, Demand &demand) {
  const Stencil &stencil = patch.stencil;
  const RowsWork &work = stencil.work;
  const Box &extents = demand.extents;
  Box vector = spread(Box(extents.size(), 1), stencil.channels, extents, width), box = vector;
  double threads = volumeOf(extents) / stencil.taps / width;
  for (auto [number, slide] : llvm::enumerate(stencil.slides)) {
    double extent = extents[slide.axis], reach = patch.reach(number);
    box[slide.axis] = patch.sizes[number];
    threads *= std::ceil(extent / reach) * reach / extent / box[slide.axis];
  }
  demand.blocks = std::ceil(threads / (warps * warpSize));

  Axes order = stencil.outer;
  llvm::append_range(order, stencil.channels);
  Box warp = spread(vector, order, extents, warpSize);
  Box tile = stencil.hasStrips(width) ? spread(spread(box, stencil.channels, extents, warpSize),
                                               stencil.outer, extents, warps)
                                      : spread(box, order, extents, warps * warpSize);
  demand.instructions += work.instructionsFor(box) + order.size() * demand.division();
  demand.unbroken = patch.rounds() * patch.products * width;
  demand.rounds = patch.rounds();

  for (const Access &access : work.accesses) {
    double uses = countUses(patch, access);
    int together = stencil.channels.empty() ? 1 : access.vectorAlong(order.back(), width);
    // The cost of an access covers converting the elements of one register.
    if (access.elementBytes < bytesPerRegister)
      demand.unbroken += uses * (width - std::min(width, 2));
    demand.addInstructions(access, uses * width / together, together, warp);
    demand.addTiles(access, tile, uses / countPoints(patch, access));
  }
}

/// Besides its sums and weights, a thread holds some inputs that are on their way.
static int registersFor(const StencilPatch &patch, int width) {
  constexpr int bookkeeping = 24, dynamicAddresses = 24, mostAhead = 32;
  const Stencil &stencil = patch.stencil;
  int perInput = std::ceil(width * stencil.filters.front().load->elementBytes / bytesPerRegister);
  return bookkeeping + (stencil.work.isFixed ? 0 : dynamicAddresses) + patch.mostLive * width +
         std::min<int>(patch.inputs.size() * perInput, mostAhead);
}

/// More channels would take the registers that serve better for more points.
static SmallVector<int> widthsFor(const Stencil &stencil) {
  const RowsWork &work = stencil.work;
  // The emitter takes a sum to be the same in all columns, where an address depends on it.
  bool isIndirect = llvm::any_of(work.accesses, [&](const Access &access) {
    AxisSet axes = work.axesOf(access.address.extra) | work.axesOf(access.address.mask);
    return axes && !(axes >> work.last() & 1);
  });
  int widest = std::gcd<int64_t>(isIndirect ? 1 : std::min(work.widestVector, 4),
                                 product(work.extentsOf(stencil.channels)).knownDivisor());
  SmallVector<int> widths;
  for (int width = 1; width <= widest; width *= 2)
    widths.push_back(width);
  return widths;
}

/// The sizes that repeat little work. An image that is smaller than a patch is computed point by
/// point, so patches stay small where that can happen.
static SmallVector<int> sizesAlong(const Stencil &stencil, Stencil::Slide slide) {
  constexpr int largest = 16, smallestImage = 7;
  const Dim &extent = stencil.work.domain[slide.axis];
  Interval range = stencil.work.problem.ranges.bounds(extent);
  int64_t least = std::max<int64_t>(range.lo, stencil.slides.size() > 1 ? smallestImage : largest);
  SmallVector<int> sizes{1};
  // Without channels the lanes run along the last slide, and patches would scatter their stores.
  if (stencil.channels.empty() && slide.axis == stencil.outer.back())
    return sizes;
  for (int size = 2; size <= largest; ++size) {
    int64_t reach = size * slide.spacing, covered = llvm::alignTo(range.lo, reach);
    bool isUsual = llvm::isPowerOf2_32(size) || size == smallestImage;
    bool fitsWell = extent.isConstant()
                        ? covered == range.lo || (isUsual && 4 * covered <= 5 * range.lo)
                        : isUsual;
    if (fitsWell && reach <= std::min(least, range.hi))
      sizes.push_back(size);
  }
  return sizes;
}

static void proposeFor(const std::shared_ptr<const Stencil> &stencil, const Unrolling &unrolling,
                       ArrayRef<int> sizes, Proposals &proposals) {
  const RowsWork &work = stencil->work;
  int points = llvm::product_of(sizes);
  if (points > mostSums || points * unrolling.taps > mostProducts)
    return;
  auto patch = std::make_shared<const StencilPatch>(*stencil, unrolling, sizes);
  for (int width : widthsFor(*stencil)) {
    int registers = registersFor(*patch, width);
    if (points * width > mostSums || patch->products * width > mostProducts ||
        registers > mostRegisters)
      return;
    int blocksPerSm = work.problem.target.blocksPerSm({warps * warpSize, registers, 0});
    std::string name = fmt::format("stencil-{}wide-{}", width, fmt::join(sizes, "x"));
    proposals.push_back(
        {.name = patch->rounds() > 1 ? fmt::format("{}-{}taps", name, unrolling.taps) : name,
         .warps = warps,
         .registers = registers,
         .vector = width,
         .blocksPerSm = blocksPerSm,
         // The patch refers to the stencil, which this keeps alive.
         .count = [=, kept = stencil](Demand &demand) { count(*patch, width, demand); },
         .build =
             [=](KernelBuilder &kernel) {
               buildStencil(kernel, *patch, rolesOf(warps, blocksPerSm), width);
             }});
  }
}

void proposeStencils(const RowsWork &work, Proposals &proposals) {
  std::optional<Stencil> found = Stencil::of(work);
  if (!found)
    return;
  auto stencil = std::make_shared<const Stencil>(std::move(*found));
  // Few taps need no loop. Of many, a round takes enough that its points can share inputs.
  constexpr int fewTaps = 64, shortestRound = 5, longestRound = 128;
  for (int taps = std::min(stencil->taps, longestRound); taps > 0; --taps) {
    if (taps != stencil->taps &&
        (stencil->taps % taps || stencil->taps <= fewTaps || taps < shortestRound))
      continue;
    Unrolling unrolling(*stencil, taps);
    for (int width : sizesAlong(*stencil, stencil->slides.back())) {
      if (stencil->slides.size() == 1)
        proposeFor(stencil, unrolling, width, proposals);
      else
        for (int height : sizesAlong(*stencil, stencil->slides.front()))
          proposeFor(stencil, unrolling, {height, width}, proposals);
    }
  }
}

} // namespace warpsmith::schedules
