#include "passes/schedules/matmul/TailWork.h"

#include "dialects/graph/Caches.h"
#include "dialects/tile/Phases.h"
#include "passes/schedules/parts/Epilogue.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

/// Partial sums lie in strips of this many columns, so that a warp stores whole lines of them.
static constexpr int strip = 8;
/// No card has as many blocks at once. With that bound, offsets of partial sums fit in 32 bits.
static constexpr int mostResident = 1 << 10;
static constexpr int mostSlots = Tail<Dim>::mostParts + 1;

/// A tile has a multiple of 8 rows and columns, and of 32 along one axis, so a patch has an element
/// for each thread.
TailPatch::TailPatch(const MatmulPlan &plan) {
  constexpr int widest = 128, mostRegisters = 16, registersInFlight = 64, mostAtOnce = 8;
  Point tile = plan.resultTile();
  int threads = plan.groupWarps() * warpSize, columns = std::gcd(tile.column, widest);
  int rows = std::gcd(tile.row, mostRegisters / int(plan.problem.bs.size()) * threads / columns);
  int registers = rows * columns / threads;
  shape = {rows, columns};
  vector = std::min(registers, 4);
  setsAtOnce = std::min(registersInFlight / registers, mostAtOnce);
  perTile = int64_t(tile.row / rows) * (tile.column / columns);
}

bool TailWork::suits(const MatmulPlan &plan) {
  const MatmulProblem &problem = plan.problem;
  // A patch is too small for an epilogue that reduces, and each would add up the leading sums
  // again. Multicast gained nothing.
  if (!problem.isPlain || problem.leadingTerms || problem.reducesRows ||
      !problem.segments.empty() || !problem.moments.empty() || !plan.mma.isAsynchronous ||
      !plan.isPersistent || plan.pingpong || plan.blocksPerSm > 1 || plan.clusterSize() > 1 ||
      problem.k < int64_t{4} * Tail<Dim>::fewestSteps * plan.depth)
    return false;
  // The host must know the sizes.
  Dim work = problem.op.getM() * problem.op.getN() * problem.op.getDepth();
  return work.isConstant() ? plan.tailAt(problem.largestM).tiles > 0
                           : !graph::usesDeviceLength(work);
}

static Dim residentBlocks() { return min(KernelBuilder::smCount(), mostResident); }

TailWork::TailWork(KernelBuilder &kernel, const MatmulPlan &plan, const TileOrder &order)
    : kernel(kernel), plan(plan), order(order), tail(order.count(), residentBlocks(), plan.steps()),
      patch(plan), layout(rowMajorLayout(patch.shape, patch.vector,
                                         patch.shape.column / patch.vector, plan.groupWarps())) {
  Dim blocks = residentBlocks(), pieces = order.count() * (tail.parts + 1);
  plan.launch(kernel, byPhase(min(pieces, blocks), min(tail.tiles * patch.perTile, blocks)));
  scratch = {MemoryKind::Scratch, 0, plan.problem.sumType(),
             min(pieces, 2 * blocks) * plan.tile.row * plan.tile.column};
  kernel.op().setScratchBytes(scratch.elementCount * sizeof(float));
  kernel.requireFitsI32(order.count());
  tail.tiles = kernel.indices.let(tail.tiles, mostResident);
  tail.parts = kernel.indices.let(tail.parts, mostSlots);
  tail.helpers = kernel.indices.let(tail.helpers, mostResident);
}

void TailWork::work(int phase, const Dim &count, bool alternating, function_ref<void(Dim)> body) {
  Dim isNow = kernel.indices.let(byPhase(1 - phase, phase), 2);
  kernel.work(kernel.indices.let(isNow * count, INT32_MAX), alternating, body);
}

TilePlace TailWork::placeOf(const Dim &tile) {
  return order.place(kernel, kernel.indices.let(order.count() - tail.tiles + tile, order.count()));
}

void TailWork::forEachWholeTile(function_ref<void(const TilePlace &)> body) {
  work(0, order.count() - tail.tiles, /*alternating=*/false,
       [&](Dim item) { body(order.place(kernel, item)); });
}

Dim TailWork::slotOf(const Dim &tile, const Dim &part) {
  return kernel.indices.let(part * tail.tiles + tile, 2 * mostResident);
}

Dim TailWork::offsetOf(const Dim &slot, const Dim &row, const Dim &column) {
  return slot * plan.tile.row * plan.tile.column +
         (floorDiv(column, strip) * plan.resultTile().row + row) * strip + mod(column, strip);
}

void TailWork::forEachPiece(function_ref<void(const Piece &)> body) {
  Indices &indices = kernel.indices;
  work(0, tail.workers(), /*alternating=*/false, [&](Dim worker) {
    // The rest counts as one more part, which the end of the depth cuts short.
    Dim steps = tail.steps, inParts = indices.let(steps - tail.rest(), steps + 1);
    Dim part = indices.let(floorDiv(worker, max(tail.tiles, 1)), mostSlots);
    Dim firstTile = indices.let(worker - part * tail.tiles, mostResident);
    Dim first = indices.let(floorDiv(part * inParts, tail.parts), steps);
    Dim end = min(floorDiv((part + 1) * inParts, tail.parts), steps);
    Dim count = indices.let(end - first, steps + 1);
    Dim later = indices.let(tail.tiles - 1 - firstTile, mostResident);
    Dim isHelper = max(part + 1 - tail.parts, 0);
    kernel.loop(0, 1 + isHelper * floorDiv(later, max(tail.helpers, 1)), [&](Dim turn) {
      Dim tile = indices.let(firstTile + turn * tail.helpers, mostResident);
      body({placeOf(tile), first * plan.depth, count, slotOf(tile, part)});
    });
  });
}

void TailWork::store(const Piece &piece, Value sums, const Dim &row, const Dim &column) {
  kernel.scatter(sums, scratch, /*vector=*/plan.swapped ? 1 : 2, {}, [&](ValueRange) {
    return Place{
        kernel.indices.i32(offsetOf(piece.slot, row + Indices::row(), column + Indices::column()))};
  });
}

/// Loads several sets of sums at a time, as each load takes far longer than its addition.
Value TailWork::addUp(const Dim &tile, const Dim &row, const Dim &column) {
  int atOnce = patch.setsAtOnce;
  Dim slots = kernel.indices.let(tail.slots(), mostSlots + 1);
  Value zeros = kernel.fill(layout, kernel.getZeroAttr(scratch.elementType));
  return kernel.loop(0, ceilDiv(slots, atOnce), zeros, [&](Dim round, Value total) {
    Values sums;
    for (int index = 0; index < atOnce; ++index) {
      Dim part = round * atOnce + index, slot = slotOf(tile, min(part, slots - 1));
      sums.push_back(kernel.gather(scratch, layout, patch.vector, {}, [&](ValueRange) {
        return Place{
            kernel.indices.i32(offsetOf(slot, row + Indices::row(), column + Indices::column())),
            kernel.indices.allHold(slots - 1 - part)};
      }));
    }
    for (Value own : sums)
      total = kernel.add(total, own);
    return total;
  });
}

void TailWork::finish() {
  Indices &indices = kernel.indices;
  Point size = plan.resultTile(), shape = patch.shape;
  int64_t perTile = patch.perTile, perRow = size.column / shape.column;
  work(1, tail.tiles * perTile, /*alternating=*/plan.groups > 1, [&](Dim item) {
    Dim tile = indices.let(floorDiv(item, perTile), mostResident);
    Dim row = shape.row * indices.let(floorDiv(mod(item, perTile), perRow), perTile / perRow);
    Dim column = shape.column * indices.let(mod(item, perRow), perRow);
    TilePlace place = placeOf(tile);
    Epilogue epilogue(kernel, plan.problem, layout, {place.batch, place.m + row, place.n + column});
    Values totals;
    for (size_t index = 0; index < plan.problem.bs.size(); ++index)
      totals.push_back(addUp(tile, row, index * size.column + column));
    epilogue.finish(totals);
  });
}

} // namespace warpsmith::schedules
