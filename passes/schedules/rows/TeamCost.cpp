// What a team plan asks of the card.

#include "passes/schedules/rows/Teams.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

using Sharing = TeamPlan::Sharing;

static int foldsOf(const RowsWork &work) {
  return llvm::sum_of(llvm::map_range(work.passes, [](const auto &pass) { return pass.size(); })) +
         bool(work.scan);
}

/// The rows of the domain that each thread holds a part of.
static int rowsPerThread(const TeamPlan &plan) {
  return plan.along == Axis::Column ? plan.repeats.row : plan.repeats.column * plan.vector;
}

static int warpsPerRow(const TeamPlan &plan) {
  int lanes = std::min(plan.threadsAcross, warpSize);
  return plan.teamSize() / (plan.along == Axis::Column ? lanes : warpSize / lanes);
}

int sharedBytesFor(const RowsWork &work, const TeamPlan &plan) {
  int uses = foldsOf(work) * (1 + (plan.sharing == Sharing::Phases)) +
             (work.scan ? plan.repeats.column : 0);
  bool exchanges = warpsPerRow(plan) > 1 || plan.cluster > 1;
  return exchanges ? uses * plan.tileRows() * (warpsPerRow(plan) + 2) * sizeof(int64_t) : 0;
}

int registersFor(const RowsWork &work, const TeamPlan &plan) {
  constexpr int bookkeeping = 22;
  // Loads are all in flight at once. What is used again after a reduction is held in full width.
  double perElement = 0;
  for (const Access &access : work.accesses)
    if (!access.isStore() && access.movesAlong(work.last()) &&
        (plan.keptAxes.empty() || access.movesAlong(plan.keptAxes.back())))
      perElement += std::max(access.elementBytes / 4, 1.0 / std::min(plan.vector, 2));
  if (work.scan || (plan.isResident && work.passes.size() + work.storesAlongRow > 1))
    perElement = 1 + perElement / 2;
  // In a loop, ptxas widens all that it has loaded before it goes on.
  if (!plan.isResident)
    perElement += 1;
  return bookkeeping + plan.perThread() * perElement + (rowsPerThread(plan) - 1) * foldsOf(work) +
         (plan.ragged ? 20 : 0);
}

static int widthOf(const Access &access, const RowsWork &work, const TeamPlan &plan) {
  if (!plan.ragged)
    return access.vectorAlong(plan.along == Axis::Column ? work.last() : plan.keptAxes.back(),
                              plan.vector);
  bool isInStep = access.address.offset == plan.ragged->address.offset && !access.address.extra;
  return isInStep ? std::min<int>(plan.vector, vectorBytes / access.elementBytes) : 1;
}

void countTeams(const TeamPlan &plan, Demand &demand) {
  const RowsWork &work = demand.work;
  const Box &extents = demand.extents;
  auto boxOf = [&](Point shape) {
    Box box(extents.size(), 1);
    box.back() = std::min<double>(shape[plan.along], extents.back());
    return spread(box, plan.keptAxes, extents, shape[otherAxis(plan.along)]);
  };
  int64_t rowTiles = std::ceil(volumeOf(extents, plan.keptAxes) / plan.tileRows());
  int64_t allSteps = std::ceil(extents.back() / plan.tileLength());
  int64_t pieces = plan.blocksPerRow(work.problem.card, rowTiles, allSteps);
  bool hasPhases = plan.sharing == Sharing::Phases && pieces > 1;
  int reducing = work.passes.size() + (work.scan && hasPhases);
  int passes = plan.isResident ? 1 : reducing + work.storesAlongRow;
  double steps = plan.isResident ? 1 : llvm::divideCeil(allSteps, pieces);
  demand.blocks = double(rowTiles) * pieces;
  demand.phases = hasPhases ? reducing + 1 : 1;
  demand.rounds = passes * (steps + (plan.ragged && !plan.isResident));
  demand.sharedBytes = sharedBytesFor(work, plan);

  // A later pass repeats the work in front of its reductions.
  int perRow = plan.perThread() / rowsPerThread(plan);
  Box own(extents.size(), 1);
  own.back() =
      perRow + (plan.ragged ? llvm::divideCeil(2 * plan.vector, plan.threadsAcross) / steps : 0);
  own = spread(own, plan.keptAxes, Box(extents.size(), INFINITY), rowsPerThread(plan));
  demand.instructions += steps * work.instructionsFor(own) * (passes + 1) / 2 +
                         rowsPerThread(plan) * (plan.ragged ? demand.costs.ragged : 0);

  int lanes = std::min(plan.threadsAcross, warpSize);
  Box warp = boxOf({warpSize / lanes, lanes * plan.vector}), tile = boxOf(plan.tile());
  for (const Access &access : work.accesses) {
    bool movesInRow = access.movesAlong(work.last());
    bool movesByRow =
        llvm::any_of(plan.keptAxes, [&](unsigned axis) { return access.movesAlong(axis); });
    double elements = (movesInRow ? perRow : 1) * (movesByRow ? rowsPerThread(plan) : 1);
    int width = widthOf(access, work, plan), times = access.isStore() || !movesInRow ? 1 : passes;
    double tiles = movesInRow ? steps : 1;
    demand.addInstructions(access, times * tiles * std::max(elements / width, 1.0), width, warp);
    if (movesInRow && access.strides.back().jump)
      demand.instructions += times * tiles * elements / width * demand.division();
    demand.addTiles(access, tile,
                    movesInRow ? std::min<double>(steps, extents.back() / tile.back() / pieces) : 1,
                    times - 1);
  }

  // Each combination takes shuffles within a warp, and then goes through shared memory.
  int parts = warpsPerRow(plan);
  double combinations =
      work.scan ? steps * (1 + (plan.along == Axis::Column ? plan.repeats.column : 1)) + hasPhases
                : foldsOf(work) * (1 + hasPhases);
  double exchanges = combinations * rowsPerThread(plan) *
                     (llvm::Log2_32(plan.teamSize() / parts) +
                      (parts > 1) * (work.scan ? parts : std::min(parts, 4)));
  demand.instructions += 2 * exchanges;
  demand.wavefronts += exchanges;
  demand.barriers = parts == 1  ? 0
                    : work.scan ? 4 * steps
                                : combinations * (1 + (plan.along == Axis::Row));
  demand.clusterBarriers = plan.cluster > 1 ? foldsOf(work) + 1 : 0;
}

} // namespace warpsmith::schedules
