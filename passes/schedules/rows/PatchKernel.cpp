// Builds the kernel of a patch plan. A fragment has a row for each patch of the block. It has one
// column for a point's value, and several for a vector.

#include "dialects/graph/Caches.h"
#include "passes/schedules/FragmentEmitter.h"
#include "passes/schedules/rows/PatchPlan.h"

#include <deque>

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {
namespace {

using Use = PatchPlan::Use;
using Vector = PatchPlan::Vector;

class PatchEmitter {
public:
  /// The block takes `count` of the `patches`, and no position in the grid reaches `limit`.
  PatchEmitter(KernelBuilder &kernel, const PatchPlan &plan, int warps, int count,
               const Span &patches, const Dim &limit);
  void emit();

private:
  Layout layoutOf(int width) const { return rowMajorLayout({count, width}, width, 1, warps); }
  Value conditionOf(const Use &use);
  Values inputsOf(const Vector &vector);
  Place locate(const Vector &vector, ValueRange inputs);
  void load(const Vector &vector);
  void store(const Vector &vector);
  void combineRows(Operation *op);
  void settleGuards(arith::CmpIOp op);

  KernelBuilder &kernel;
  const PatchPlan &plan;
  const RowsWork &work;
  int warps, count;
  std::deque<FragmentEmitter> points;
};

} // namespace

PatchEmitter::PatchEmitter(KernelBuilder &kernel, const PatchPlan &plan, int warps, int count,
                           const Span &patches, const Dim &limit)
    : kernel(kernel), plan(plan), work(plan.work), warps(warps), count(count) {
  Indices &indices = kernel.indices;
  Dims grid = plan.grid(), patch = Indices::delinearize(patches.first + Indices::row(), grid);
  // The limit keeps the coordinates in 32 bits, where the extents' ranges would not.
  int64_t most = work.problem.ranges.bounds(limit).hi;
  auto within = [&](const Dim &extent, int64_t highest) {
    return work.problem.ranges.bounds(extent).hi <= highest ? extent : min(extent, highest);
  };
  for (auto [axis, coordinate] : llvm::enumerate(patch)) {
    int64_t inner = std::max<int64_t>(
        work.problem.ranges.bounds(product(ArrayRef(grid).drop_front(axis + 1))).lo, 1);
    coordinate = indices.name(coordinate, within(grid[axis], llvm::divideCeil(most, inner)));
  }

  Dims named(work.domain.size());
  for (auto [number, point] : llvm::enumerate(plan.points)) {
    for (auto [axis, coordinate] : llvm::enumerate(point.coordinates)) {
      if (number > 0 && coordinate == plan.points[number - 1].coordinates[axis])
        continue;
      named[axis] = coordinate.substituteCoordinates(patch);
      if (!isLinear(coordinate))
        named[axis] = indices.name(
            named[axis],
            within(work.domain[axis], llvm::SaturatingMultiply<uint64_t>(
                                          std::min<int64_t>(most, 1LL << 48), plan.shape.width)));
    }
    Placement placement{layoutOf(1), named, patches, {0, 1, /*mayOverhang=*/false}};
    if (unsigned axis = plan.shape.heightAxis; point.mayOverhang)
      placement.guards.push_back(work.domain[axis] - 1 - named[axis]);
    points.emplace_back(kernel, work.body, placement);
  }
}

/// Null if the use always happens.
Value PatchEmitter::conditionOf(const Use &use) {
  const FragmentEmitter &point = points[use.point];
  Dims guards = point.getPlacement().guards;
  for (unsigned number : use.guards)
    guards.push_back(point.place(use.access->address.guards[number]));
  Value holds;
  for (const Dim &guard : guards)
    holds = kernel.both(holds, kernel.indices.isNonNegative(guard));
  return holds;
}

/// The run-time offset and the mask, where there are any.
Values PatchEmitter::inputsOf(const Vector &vector) {
  // The first point is the last to overhang.
  unsigned point = std::ranges::min(vector.uses, {}, &Use::point).point;
  Values inputs;
  for (Value value : {vector.access().address.extra, vector.access().address.mask})
    if (value)
      inputs.push_back(points[point].evaluate(value, value.getType()));
  return inputs;
}

/// A vector is accessed if any of its uses happens.
Place PatchEmitter::locate(const Vector &vector, ValueRange inputs) {
  const Use &first = vector.uses.front();
  const graph::Address &address = first.access->address;
  const FragmentEmitter &point = points[first.point];
  Dim offset = point.place(addressOf(first.access->op).offset) - first.lane;
  Place place{address.extra
                  ? arith::AddIOp::create(kernel, inputs.front(), kernel.indices.i64(offset))
                  : kernel.indices.narrowest(offset)};

  SmallVector<const Dims *> seen;
  bool isCertain = llvm::any_of(vector.uses, [](const Use &use) { return use.condition.empty(); });
  for (const Use &use : vector.uses) {
    if (isCertain || llvm::is_contained(llvm::make_pointee_range(seen), use.condition))
      continue;
    seen.push_back(&use.condition);
    Value holds = conditionOf(use);
    place.condition =
        place.condition ? arith::OrIOp::create(kernel, place.condition, holds) : holds;
  }
  if (address.mask)
    place.condition = kernel.both(place.condition, inputs.back());
  place.condition = kernel.both(place.condition, point.getPlacement().isInside(kernel, Axis::Row));
  return place;
}

void PatchEmitter::load(const Vector &vector) {
  Memory memory = Memory::operand(work.problem.op, vector.access().address.tensor);
  Value whole = kernel.gather(memory, layoutOf(vector.width), vector.width, inputsOf(vector),
                              [&](ValueRange inputs) { return locate(vector, inputs); });
  bool isShared = llvm::any_of(
      vector.uses, [&](const Use &use) { return use.condition != vector.uses.front().condition; });
  for (const Use &use : vector.uses) {
    Value result = use.access->op->getResult(0);
    Value element = kernel.slice(whole, {0, use.lane}, {count, 1});
    // Another use may have caused the load, and this one must still give zero.
    if (isShared && !use.guards.empty())
      element = kernel.map(layoutOf(1), element, [&](ValueRange x) {
        Value wide = widen(kernel, x[0], use.access->type.getElementType(), result.getType());
        Value zero = arith::ConstantOp::create(kernel, kernel.getZeroAttr(result.getType()));
        return arith::SelectOp::create(kernel, conditionOf(use), wide, zero);
      });
    points[use.point].bind(result, element);
  }
}

void PatchEmitter::store(const Vector &vector) {
  Memory memory = Memory::result(work.problem.op, vector.access().address.tensor);
  Values elements(vector.width);
  for (const Use &use : vector.uses)
    elements[use.lane] = points[use.point].evaluate(cast<graph::StoreOp>(use.access->op).getValue(),
                                                    memory.elementType);
  Value whole = elements.front();
  if (vector.width > 1)
    whole =
        JoinOp::create(kernel, FragType::get(memory.elementType, layoutOf(vector.width)), elements);
  combineAs(cast<graph::StoreOp>(vector.access().op),
            kernel.scatter(whole, memory, vector.width, inputsOf(vector),
                           [&](ValueRange inputs) { return locate(vector, inputs); }));
}

/// Does a reduction or a scan within each thread.
void PatchEmitter::combineRows(Operation *op) {
  Value input = op->getOperand(0);
  for (size_t first = 0; first < points.size(); first += plan.rowLength) {
    Values running;
    for (int place = 0; place < plan.rowLength; ++place) {
      Value term = points[first + place].evaluate(input, input.getType());
      running.push_back(place ? kernel.combine(combinerOf(op), running.back(), term) : term);
    }
    for (int place = 0; place < plan.rowLength; ++place)
      points[first + place].bind(op->getResult(0),
                                 op == work.scan ? running[place] : running.back());
  }
}

/// Joined tensors select their parts by the sign of an index, which most points of a patch know.
void PatchEmitter::settleGuards(arith::CmpIOp op) {
  std::optional<Dim> sign = getSignTested(op);
  if (!sign)
    return;
  for (FragmentEmitter &point : points)
    point.bind(op, kernel.map(layoutOf(1), {}, [&](ValueRange) {
      return kernel.indices.isNonNegative(point.place(*sign));
    }));
}

void PatchEmitter::emit() {
  auto next = plan.vectors.begin();
  SmallVector<const Vector *> stores;
  // A load that never happens at a point gives zero there.
  for (graph::LoadOp op : work.body.getOps<graph::LoadOp>()) {
    Value zero = kernel.fill(layoutOf(1), kernel.getZeroAttr(op.getType()));
    for (FragmentEmitter &point : points)
      point.bind(op, zero);
  }
  for (Operation &op : work.body) {
    if (isa<graph::RowReduceOp, graph::RowScanOp>(op))
      combineRows(&op);
    else if (auto compare = dyn_cast<arith::CmpIOp>(op))
      settleGuards(compare);
    for (; next != plan.vectors.end() && next->access().op == &op; ++next)
      next->access().isStore() ? stores.push_back(&*next) : load(*next);
  }
  for (const Vector *vector : stores)
    store(*vector);
}

void launchPatches(KernelBuilder &kernel, const RowsWork &work, const Axes &order, int warps,
                   int count, const Dim &patches, const Dim &covered,
                   function_ref<void(const Span &)> emit) {
  int threads = warps * warpSize;
  Dim total = product(work.extentsOf(order));
  Dim blocks = ceilDiv(patches, count), further = ceilDiv(total - covered, threads);
  rolesOf(warps).launch(kernel, blocks + further);
  Dim block = kernel.clusterIndex();
  auto emitPatches = [&](const Dim &own) { emit(Span::ofTile(own * count, patches, count)); };
  if (further == 0)
    return emitPatches(block);
  Indices &indices = kernel.indices;
  if (blocks != 0)
    kernel.when(indices.isNonNegative(blocks - 1 - block),
                [&] { emitPatches(indices.bind(indices.i32(block), blocks)); });
  kernel.when(indices.isNonNegative(block - blocks), [&] {
    PatchPlan single(work, order, {});
    Span rest{covered + indices.let(block - blocks, INT32_MAX) * threads, total};
    PatchEmitter(kernel, single, warps, threads, rest, total).emit();
  });
}

void buildPatches(KernelBuilder &kernel, const PatchPlan &plan, int warps, int repeats) {
  const RowsWork &work = plan.work;
  int count = warps * warpSize * repeats, width = plan.shape.width;
  Dim patches = product(plan.grid()), covered = patches * width;
  Dim total = product(work.extentsOf(plan.order));
  // A kernel that divides for each element does so in 32 bits, as far as those reach.
  bool dividesOften = plan.divisions > 0 || (width == 1 && plan.order.size() > 1);
  if (plan.shape.height > 1)
    covered = total;
  else if (dividesOften && !graph::usesDeviceLength(total) &&
           work.problem.ranges.bounds(total).hi > mostNarrowPoints)
    patches = min(patches, mostNarrowPoints / width), covered = patches * width;
  launchPatches(kernel, work, plan.order, warps, count, patches, covered, [&](const Span &own) {
    PatchEmitter(kernel, plan, warps, count, own, patches).emit();
  });
}

} // namespace warpsmith::schedules
