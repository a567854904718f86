// The patch form's candidates and their costs. Lanes follow the order of the stores, because L1 can
// gather what scattered loads need, but passes each store on as it is.

#include "dialects/graph/Caches.h"
#include "passes/schedules/rows/PatchPlan.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

static constexpr int warps = 4;
/// Limits on a thread's unrolled work, which keep its registers and the compile time in bounds.
static constexpr int64_t mostPoints = 288, mostInstructions = 4096, longestRow = 81;

static void count(const PatchPlan &plan, int repeats, Demand &demand) {
  const RowsWork &work = plan.work;
  const Box &extents = demand.extents;
  auto [width, height, heightAxis] = plan.shape;
  Box single(extents.size(), 1), deep = single;
  deep[heightAxis] = height;
  if (work.needsRow())
    deep.back() = plan.rowLength;
  Box patch = spread(deep, plan.widthAxes(), extents, width);
  Box tile = spread(patch, plan.order, extents, warps * warpSize * repeats);

  double patches = volumeOf(extents, plan.order) / width;
  if (height > 1)
    patches *= std::ceil(extents[heightAxis] / height) / extents[heightAxis];
  demand.blocks = std::ceil(patches / (warps * warpSize * repeats));
  double divisions = plan.divisions + plan.order.size() - plan.joined;
  demand.instructions += repeats * (work.instructionsFor(patch) + divisions * demand.division());

  // One instruction takes one place in each of 32 patches.
  Box parts = extents;
  if (plan.cutsLanesAxis())
    parts[heightAxis] = std::ceil(extents[heightAxis] / height);
  Box warp = spread(spread(single, plan.widthAxes(), parts, width), plan.order, parts, warpSize);
  // Where a warp wraps around short inner axes, its patches are a height apart, and so share fewer
  // sectors.
  if (height > 1 && !plan.cutsLanesAxis() && warp[heightAxis] > 1) {
    double runBytes = volumeOf(warp) / warp[heightAxis] * work.leadStore().elementBytes;
    warp[heightAxis] *= std::min<double>(height, 1 + sectorBytes / runBytes);
  }
  for (const Access &access : work.accesses) {
    double vectors = 0, elements = 0, guards = 0;
    for (const PatchPlan::Vector &vector : plan.vectors)
      if (&vector.access() == &access)
        ++vectors, elements += vector.width, guards += vector.uses.front().condition.size();
    demand.instructions += repeats * (guards + (access.address.extra ? 2 * vectors : 0));
    if (vectors > 0)
      demand.addInstructions(access, vectors * repeats, elements / vectors, warp);
    demand.addTiles(access, tile);
  }
  demand.rounds += llvm::any_of(work.accesses, [](const Access &access) {
    return access.address.extra && !access.isStore();
  });
}

/// The loads of a thread's patches are all in flight at once.
static int registersFor(const PatchPlan &plan, int repeats) {
  constexpr int bookkeeping = 20;
  int loaded = 0;
  for (const PatchPlan::Vector &vector : plan.vectors)
    if (!vector.access().isStore())
      loaded += std::ceil(vector.width * vector.access().elementBytes / 4);
  // Each run-time offset takes two more.
  int indirect = llvm::count_if(plan.vectors, [](const PatchPlan::Vector &vector) {
    return bool(vector.access().address.extra);
  });
  return bookkeeping + (loaded + 2 * indirect + plan.shape.width * plan.shape.height / 2) * repeats;
}

/// Powers of two, and multiples of short innermost axes, which leave those nothing to divide.
static SmallVector<int> widthsFor(const RowsWork &work, const Axes &order) {
  constexpr int mostWidth = 40;
  int widest =
      std::max<int>(work.widestVector, vectorBytes / std::max(work.leadStore().elementBytes, 1.0));
  SetVector<int> widths;
  for (int width = 1; width <= widest; width *= 2)
    widths.insert(width);
  int64_t inner = 1;
  for (unsigned axis : llvm::reverse(order)) {
    inner *= std::min<int64_t>(work.domain[axis].getConstant().value_or(INT32_MAX), INT32_MAX);
    if (inner > mostWidth || inner == 0)
      break;
    for (int width = inner; width <= mostWidth && width <= inner * widest; width *= 2)
      widths.insert(width);
  }
  return SmallVector<int>(widths.getArrayRef());
}

/// Whether points that are neighbours along `axis` can share loads or arithmetic.
static bool sharesAlong(const RowsWork &work, unsigned axis, const Axes &order) {
  const Access &store = work.leadStore();
  return work.needsRow() || llvm::any_of(work.accesses, [&](const Access &access) {
           bool isShifted =
               !access.isStore() && llvm::any_of(work.accesses, [&](const Access &other) {
                 return &other < &access && !other.isStore() &&
                        other.address.tensor == access.address.tensor;
               });
           bool isNear = access.distanceAlong(axis) * access.elementBytes < lineBytes &&
                         access.distanceAlong(axis) < store.distanceAlong(axis);
           bool isNarrow =
               access.movesAlong(order.back()) && access.vectorAlong(order.back(), 2) == 1;
           return isShifted || isNear || isNarrow;
         });
}

/// Whether some load or run-time offset stays the same along the lanes' axis.
static bool sharesAlongLanes(const RowsWork &work, const Axes &order) {
  return llvm::any_of(work.accesses,
                      [&](const Access &access) { return !access.movesAlong(order.back()); });
}

static SmallVector<PatchShape> shapesFor(const RowsWork &work, const Axes &order) {
  SmallVector<PatchShape> shapes;
  Dim total = product(work.extentsOf(order));
  for (int width : widthsFor(work, order)) {
    // The host could not count the points that are left over.
    if (graph::usesDeviceLength(total) && total.knownDivisor() % width)
      continue;
    shapes.push_back({width});
    if (order.size() > 1 && work.domain[order.back()].knownDivisor() % width == 0 &&
        sharesAlongLanes(work, order))
      for (int height : {2, 4, 8})
        if (work.domain[order.back()].getConstant().value_or(INT64_MAX) >=
            width * height * warpSize)
          shapes.push_back({width, height, order.back()});
    for (size_t place = order.size(); place-- > 1;) {
      unsigned axis = order[place - 1];
      if (product(work.extentsOf(ArrayRef(order).drop_front(place))).knownDivisor() % width ||
          !sharesAlong(work, axis, order))
        continue;
      constexpr int64_t shortAxis = 9;
      int64_t extent = work.domain[axis].getConstant().value_or(INT64_MAX);
      for (int height : {2, 4, 8})
        if (height < extent)
          shapes.push_back({width, height, axis});
      if (1 < extent && extent <= shortAxis)
        shapes.push_back({width, int(extent), axis});
    }
  }
  return shapes;
}

void proposePatches(const RowsWork &work, Proposals &proposals) {
  int64_t rowLength = work.needsRow() ? work.domain.back().getConstant().value_or(0) : 1;
  if (rowLength < 1 || rowLength > longestRow)
    return;
  // A scatter's stores go anywhere, so its lanes follow the updates.
  Axes order = work.orderOf(work.leadStore(), /*withLast=*/!work.needsRow());
  if (work.leadStore().address.extra)
    llvm::sort(order);
  double perPoint = work.instructionsFor(Box(work.domain.size(), 1)) + work.accesses.size();

  for (PatchShape shape : shapesFor(work, order)) {
    int64_t points = shape.width * shape.height * rowLength;
    auto isAffordable = [&](int64_t count) {
      return count == 1 || (count <= mostPoints && count * perPoint <= mostInstructions);
    };
    if (!isAffordable(points))
      continue;
    auto plan = std::make_shared<const PatchPlan>(work, order, shape);
    std::string name = fmt::format("patch-{}wide", shape.width);
    if (shape.height > 1)
      name += fmt::format("-{}along{}", shape.height, shape.heightAxis);
    constexpr int mostRepeatedPoints = 64, mostRegisters = 168;
    for (int repeats = 1; repeats == 1 || (repeats <= 16 && points * repeats <= mostRepeatedPoints);
         repeats *= 2)
      if (int registers = registersFor(*plan, repeats);
          isAffordable(points * repeats) && (registers <= mostRegisters || points * repeats == 1))
        proposals.push_back(
            {.name = fmt::format("{}-{}each", name, repeats),
             .warps = warps,
             .registers = registers,
             .vector = shape.width,
             .count = [=](Demand &demand) { count(*plan, repeats, demand); },
             .build = [=](KernelBuilder &kernel) { buildPatches(kernel, *plan, warps, repeats); }});
  }
}

} // namespace warpsmith::schedules
