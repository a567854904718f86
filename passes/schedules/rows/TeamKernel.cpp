// Builds the kernel of a team plan. Each group of reductions is a pass over the block's piece of
// its rows, and a last pass stores. After a pass, the threads, warps and blocks of a team combine
// their parts in a fixed order.

#include "dialects/tile/Phases.h"
#include "passes/schedules/FragmentEmitter.h"
#include "passes/schedules/rows/Teams.h"

#include <deque>

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {
namespace {

using Sharing = TeamPlan::Sharing;
using Folds = ArrayRef<Operation *>;

class TeamKernel {
public:
  TeamKernel(KernelBuilder &kernel, const RowsWork &work, const TeamPlan &plan);
  void build();

private:
  // Placing the body
  Layout layoutOf(Point repeats, int vector) const;
  Dim rowPlace() const { return plan.along == Axis::Column ? Indices::row() : Indices::column(); }
  Dim placeInRow() const { return plan.along == Axis::Column ? Indices::column() : Indices::row(); }
  FragmentEmitter bodyAt(const Layout &layout, const Span &span, const Dim &coordinate);
  FragmentEmitter stepAt(const Dim &step);
  FragmentEmitter ends();
  void forEachFragment(size_t pass, Values &state,
                       function_ref<Values(FragmentEmitter &, Values)> visit);

  // Combining
  Value turned(Value frag) {
    return plan.along == Axis::Column ? frag : TransposeOp::create(kernel, frag);
  }
  Value total(Operation *fold, Value frag, bool acrossCluster = false) {
    return turned(kernel.reduce(combinerOf(fold), turned(frag), acrossCluster));
  }
  Values reducePass(size_t pass, Folds folds);
  Place locatePart(Operation *fold, const Dim &part, const Dim &parts);
  Memory partsOf(Operation *fold) const {
    return {MemoryKind::Scratch, 0, fold->getResult(0).getType(), 0};
  }
  Value readParts(Operation *fold, const Dim &parts);
  void runPass(size_t pass, Folds folds);
  void storePass();

  /// The values of `body` if `guard` is not negative, and otherwise those that are given.
  Values onlyIf(const Dim &guard, const Values &otherwise, function_ref<Values()> body);
  /// Not negative in the launch that makes this pass.
  Dim isTimeFor(size_t pass) const;

  KernelBuilder &kernel;
  const RowsWork &work;
  const TeamPlan &plan;
  Layout layout;
  /// The reductions of each pass. A scan needs the sums of the earlier blocks' pieces.
  SmallVector<SmallVector<Operation *, 2>> passes;
  Dim rowCount, length, pieces, piece, firstStep, endStep;
  /// 1 if each block has whole rows, so that one launch does everything, and otherwise 0.
  Dim isSingleLaunch = 1;
  Span rows;
  Dims coordinates;
  /// The elements in front of a row's first whole vector, and those in its whole vectors.
  Dim head, middle;
  /// The fragments that are kept from one pass to the next.
  std::deque<FragmentEmitter> resident;
  llvm::MapVector<Operation *, Value> results;
};

} // namespace

TeamKernel::TeamKernel(KernelBuilder &kernel, const RowsWork &work, const TeamPlan &plan)
    : kernel(kernel), work(work), plan(plan), layout(layoutOf(plan.repeats, plan.vector)),
      passes(work.passes), rowCount(product(work.extentsOf(plan.keptAxes))),
      length(work.domain.back()), coordinates(work.domain.size()), middle(length) {
  Dim rowTiles = ceilDiv(rowCount, plan.tileRows()), steps = ceilDiv(length, plan.tileLength());
  pieces = work.problem.ranges.simplify(plan.blocksPerRow(work.problem.card, rowTiles, steps));
  Dim grid = rowTiles;
  if (plan.sharing == Sharing::Phases && pieces != 1) {
    if (work.scan)
      passes.push_back({work.scan});
    isSingleLaunch = max(2 - pieces, 0);
    Dim phase = Dim::symbol(phaseSymbol);
    // Where only whole rows' results are left to store, one block does that.
    Dim isLast = min(max(phase + 1 - passes.size(), 0), 1);
    Dim sharers = work.storesAlongRow ? pieces : max((1 - isLast) * pieces, 1);
    grid *= sharers * max(1 - min(phase, isSingleLaunch), 0);
    kernel.op().setPhases(passes.size() + 1);
    int64_t folds = llvm::sum_of(llvm::map_range(passes, [](Folds some) { return some.size(); }));
    kernel.op().setScratchBytes(folds * sizeof(int64_t) * rowCount * pieces * (1 - isSingleLaunch));
  }
  rolesOf(plan.warps).launch(kernel, grid, plan.cluster);

  Indices &indices = kernel.indices;
  Dim rowTile = kernel.clusterIndex();
  piece = kernel.rank();
  if (isSingleLaunch != 1) {
    piece = indices.let(floorDiv(rowTile, rowTiles), pieces);
    rowTile = rowTiles == 1 ? 0 : indices.let(rowTile - piece * rowTiles, rowTiles);
  }
  Dim each = plan.isResident ? 1 : ceilDiv(steps, pieces);
  firstStep = piece * each;
  endStep = pieces == 1 ? steps : min(firstStep + each, steps);
  rows = Span::ofTile(rowTile * plan.tileRows(), rowCount, plan.tileRows());
  setCoordinates(coordinates, work, plan.keptAxes, rows.first + rowPlace());

  if (plan.ragged) {
    Dim start = plan.ragged->address.offset.substituteCoordinates(coordinates);
    head = ceilDiv(start, plan.vector) * plan.vector - start;
    middle = floorDiv(length - head, plan.vector) * plan.vector;
  }
}

Layout TeamKernel::layoutOf(Point repeats, int vector) const {
  Point threads = plan.threadGrid();
  Point shape{threads.row * repeats.row, threads.column * vector * repeats.column};
  if (!work.scan || plan.along == Axis::Column)
    return rowMajorLayout(shape, vector, threads.column, plan.warps);
  // A scan wants each thread's part of a row in one piece.
  Layout single = rowMajorLayout({threads.row, shape.column}, vector, threads.column, plan.warps);
  Digits registers(single.registers()), lanes(single.lanes()), warps(single.warps());
  registers.push_back({repeats.row, {1, 0}});
  for (Digit &digit : llvm::concat<Digit>(lanes, warps))
    digit.step.row *= repeats.row;
  return {registers, lanes, warps};
}

//===----------------------------------------------------------------------===//
// Placing the body
//===----------------------------------------------------------------------===//

FragmentEmitter TeamKernel::bodyAt(const Layout &layout, const Span &span, const Dim &coordinate) {
  Placement placement{layout, coordinates, rows, span, plan.along};
  placement.coordinates.back() = coordinate;
  if (plan.along == Axis::Row)
    std::swap(placement.rows, placement.columns);
  FragmentEmitter body(kernel, work.body, placement);
  for (auto [fold, result] : results)
    if (fold != work.scan)
      body.bind(fold->getResult(0), result);
  return body;
}

FragmentEmitter TeamKernel::stepAt(const Dim &step) {
  int size = plan.tileLength();
  Span span = Span::ofTile(step * size, middle, size);
  span.mayOverhang =
      plan.ragged || (plan.isResident ? length != size * plan.cluster : span.mayOverhang);
  return bodyAt(layout, span, head + span.first + placeInRow());
}

/// The elements in front of the whole vectors, and then those behind. A row's first block has them.
FragmentEmitter TeamKernel::ends() {
  int repeats = llvm::divideCeil(2 * plan.vector, plan.threadsAcross);
  Layout single = layoutOf({plan.repeats.row, repeats}, 1);
  Dim skipped = max(middle, 0), isBehind = min(max(placeInRow() - head + 1, 0), 1);
  return bodyAt(single, {piece * single.shape().column, length - skipped},
                placeInRow() + isBehind * skipped);
}

/// Successive passes go in opposite directions, so that each starts with what is still in the
/// cache.
void TeamKernel::forEachFragment(size_t pass, Values &state,
                                 function_ref<Values(FragmentEmitter &, Values)> visit) {
  for (FragmentEmitter &body : resident)
    state = visit(body, state);
  if (plan.isResident)
    return;
  if (plan.ragged) {
    FragmentEmitter body = ends();
    state = visit(body, state);
  }
  bool isBackwards = (passes.size() - pass) % 2 == work.storesAlongRow;
  Dim first = kernel.indices.let(firstStep, INT32_MAX);
  Dim count = endStep - firstStep, limit = ceilDiv(length, plan.tileLength());
  state = kernel.loop(0, count, state, [&](Dim index, Values carried) {
    FragmentEmitter body =
        stepAt(kernel.indices.let(first + (isBackwards ? count - 1 - index : index), limit));
    return visit(body, carried);
  });
}

//===----------------------------------------------------------------------===//
// Combining
//===----------------------------------------------------------------------===//

/// Each thread keeps running values of its own, and the threads meet once, at the end.
Values TeamKernel::reducePass(size_t pass, Folds folds) {
  bool isColumns = plan.along == Axis::Column;
  Layout ofThreads = (isColumns ? layout : layout.transposed()).columnPerThread();
  Values running;
  for (Operation *fold : plan.isResident ? Folds() : folds)
    running.push_back(kernel.fill(ofThreads, identityOf(fold)));
  forEachFragment(pass, running, [&](FragmentEmitter &body, const Values &before) {
    Values after;
    for (auto [index, fold] : llvm::enumerate(folds)) {
      Value own = ReduceOwnOp::create(kernel, combinerOf(fold), turned(body.termsOf(fold)));
      after.push_back(before.empty() ? own : kernel.combine(combinerOf(fold), before[index], own));
    }
    return after;
  });
  for (auto [fold, own] : llvm::zip_equal(folds, running))
    own = turned(kernel.reduce(combinerOf(fold), own, plan.cluster > 1));
  return running;
}

/// Where a block leaves its part of a row for later phases. Neighbouring lanes get neighbours.
Place TeamKernel::locatePart(Operation *fold, const Dim &part, const Dim &parts) {
  int64_t perWord = 64 / fold->getResult(0).getType().getIntOrFloatBitWidth();
  int64_t number = std::distance(results.begin(), results.find(fold));
  Dim row = rows.first + rowPlace();
  Dim place = plan.along == Axis::Column ? row * pieces + part : part * rowCount + row;
  Indices &indices = kernel.indices;
  return {indices.narrowest(number * perWord * rowCount * pieces + place),
          kernel.both(indices.isNonNegative(rowCount - 1 - row),
                      indices.isNonNegative(parts - 1 - part))};
}

/// Combines the first `parts` parts of each row.
Value TeamKernel::readParts(Operation *fold, const Dim &parts) {
  int each =
      std::min<int64_t>(TeamPlan::partsPerThread,
                        llvm::divideCeil(work.problem.ranges.bounds(pieces).hi, plan.teamSize()));
  Layout some = plan.along == Axis::Column ? layoutOf({plan.repeats.row, each}, 1)
                                           : layoutOf({each, plan.repeats.column}, plan.vector);
  int vector =
      plan.along == Axis::Row ? std::gcd(std::gcd(plan.vector, 2), rowCount.knownDivisor()) : 1;
  Value read = kernel.gather(partsOf(fold), some, vector, {},
                             [&](ValueRange) { return locatePart(fold, placeInRow(), parts); });
  return total(fold, kernel.map(some, read, [&](ValueRange x) {
    return arith::SelectOp::create(kernel, kernel.indices.isNonNegative(parts - 1 - placeInRow()),
                                   x[0], arith::ConstantOp::create(kernel, identityOf(fold)));
  }));
}

Values TeamKernel::onlyIf(const Dim &guard, const Values &otherwise, function_ref<Values()> body) {
  if (std::optional<int64_t> known = guard.getConstant())
    return *known >= 0 ? body() : otherwise;
  return kernel.choose(kernel.indices.isNonNegative(guard), body, [&] { return otherwise; });
}

Dim TeamKernel::isTimeFor(size_t pass) const {
  Dim distance = Dim::symbol(phaseSymbol) - pass;
  return isSingleLaunch == 1 ? 0 : max(isSingleLaunch - 1, min(distance, -distance));
}

void TeamKernel::runPass(size_t pass, Folds folds) {
  Values totals;
  for (Operation *fold : folds)
    results[fold] =
        totals.emplace_back(kernel.fill(layout.collapsed(plan.along), identityOf(fold)));
  Values nothing = totals;
  // A scan of whole rows starts from nothing.
  Dim isDue = work.scan ? min(isTimeFor(pass), -isSingleLaunch) : isTimeFor(pass);
  totals = onlyIf(isDue, nothing, [&] {
    Values own = reducePass(pass, folds);
    onlyIf(-isSingleLaunch, {}, [&] {
      for (auto [fold, part] : llvm::zip_equal(folds, own))
        kernel.scatter(part, partsOf(fold), 1, {},
                       [&](ValueRange) { return locatePart(fold, piece, pieces); });
      return Values();
    });
    return own;
  });
  if (isSingleLaunch != 1)
    totals = onlyIf(Dim::symbol(phaseSymbol) - pass - 1, totals, [&] {
      return llvm::map_to_vector<4>(
          folds, [&](Operation *fold) { return readParts(fold, work.scan ? piece : pieces); });
    });
  for (auto [fold, result] : llvm::zip_equal(folds, totals)) {
    results[fold] = result;
    for (FragmentEmitter &body : resident)
      body.bind(fold->getResult(0), result);
  }
}

void TeamKernel::storePass() {
  graph::RowUniformity uniformity(work.problem.op);
  auto store = [&](FragmentEmitter &body, bool onceARow) {
    for (auto op : work.body.getOps<graph::StoreOp>())
      if (uniformity.isRowUniform(op.getOperation()) == onceARow)
        body.store(op);
  };
  Values carried;
  if (work.scan)
    carried.push_back(results.empty()
                          ? kernel.fill(layout.collapsed(plan.along), identityOf(work.scan))
                          : results.front().second);
  if (work.storesAlongRow)
    forEachFragment(passes.size(), carried, [&](FragmentEmitter &body, Values before) {
      if (work.scan) {
        Value terms = body.termsOf(work.scan);
        Value sums = turned(ScanOp::create(kernel, turned(terms), nullptr));
        body.bind(work.scan->getResult(0), kernel.add(sums, before.front()));
        before.front() = kernel.add(before.front(), total(work.scan, terms));
      }
      store(body, /*onceARow=*/false);
      return before;
    });
  if (uniformity.storesPerRow())
    onlyIf(-piece, {}, [&] {
      FragmentEmitter body = stepAt(0);
      store(body, /*onceARow=*/true);
      return Values();
    });
}

void TeamKernel::build() {
  if (plan.isResident)
    resident.push_back(stepAt(firstStep));
  if (plan.ragged && plan.isResident)
    resident.push_back(ends());
  for (auto [pass, folds] : llvm::enumerate(passes))
    runPass(pass, folds);
  onlyIf(isTimeFor(passes.size()), {}, [&] { return storePass(), Values(); });
  if (plan.cluster > 1)
    kernel.sync(SyncScope::Cluster);
}

void buildTeams(KernelBuilder &kernel, const RowsWork &work, const TeamPlan &plan) {
  TeamKernel(kernel, work, plan).build();
}

} // namespace warpsmith::schedules
