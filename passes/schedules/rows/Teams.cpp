// The candidates in which teams of threads share rows.

#include "passes/schedules/rows/Teams.h"

#include "dialects/graph/Caches.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

using Sharing = TeamPlan::Sharing;

static std::string nameOf(const TeamPlan &plan) {
  bool isDown = plan.along == Axis::Row;
  std::string name = fmt::format("{}-{}threads-{}x{}", plan.isResident ? "resident" : "looped",
                                 plan.teamSize(), plan.repeats[plan.along], plan.vector);
  if (isDown)
    name += fmt::format("-down{}", plan.threadsAcross);
  if (int rows = plan.repeats[otherAxis(plan.along)]; rows > 1)
    name += fmt::format("-{}each", rows);
  if (plan.ragged)
    name += "-ragged";
  if (plan.sharing != Sharing::None)
    name += plan.sharing == Sharing::Phases ? "-phased" : fmt::format("-cluster{}", plan.cluster);
  return name;
}

namespace {

/// Completes plans whose threads are laid out with the ways to cover a row.
class Completer {
public:
  Completer(const RowsWork &work, Proposals &proposals)
      : work(work), proposals(proposals), length(work.problem.ranges.bounds(work.domain.back())) {}

  void complete(TeamPlan plan);

private:
  void cover(TeamPlan plan);
  void add(const TeamPlan &plan);

  const RowsWork &work;
  Proposals &proposals;
  Interval length;
};

} // namespace

void Completer::add(const TeamPlan &plan) {
  constexpr int mostSharedBytes = 48 << 10;
  // Along a row, more threads serve better than longer ones, for as long as there are more.
  int mostElements =
      plan.along == Axis::Column && plan.isResident && plan.teamSize() < 256 ? 32 : 64;
  int registers = registersFor(work, plan);
  bool isSmallest = plan.perThread() == plan.vector && plan.along == Axis::Column;
  if (!isSmallest &&
      (plan.perThread() > mostElements || registers > rolesOf(plan.warps).registersAvailable() ||
       sharedBytesFor(work, plan) > mostSharedBytes))
    return;
  proposals.push_back(
      {.name = nameOf(plan),
       .warps = plan.warps,
       .registers = registers,
       .vector = plan.vector,
       .count = [plan](Demand &demand) { countTeams(plan, demand); },
       .build = [plan, &work = work](KernelBuilder &kernel) { buildTeams(kernel, work, plan); },
       .longestRow = plan.isResident ? int64_t(plan.tileLength()) * plan.cluster : INT64_MAX});
}

void Completer::cover(TeamPlan plan) {
  int &repeats = plan.along == Axis::Column ? plan.repeats.column : plan.repeats.row;
  int64_t span = int64_t(plan.tileLength()) * plan.cluster;
  int64_t needed = std::max<int64_t>(llvm::divideCeil(std::max<int64_t>(length.hi, 0), span), 1);
  constexpr int mostRepeats = 32;

  plan.isResident = true;
  if (plan.sharing != Sharing::Phases) {
    // The shortest tile that holds the longest row, and for dynamic rows some shorter ones.
    for (int some : {1, 2, 3, 4, 6, 8, 16})
      if (repeats = some;
          some < needed && some * span >= length.lo &&
          (plan.along == Axis::Row || plan.repeats.row == 1 || plan.perThread() <= 32))
        add(plan);
    if (needed <= mostRepeats)
      repeats = needed, add(plan);
  }
  // Only short rows need several to a thread.
  if (plan.along == Axis::Column && plan.repeats.row > 1)
    return;
  plan.isResident = false;
  // Several loads in flight make up for narrow ones.
  int perRepeat = plan.perThread() / repeats;
  int fewest = std::max(vectorBytes / int(perRepeat * std::max(work.lead().elementBytes, 1.0)), 1);
  for (int some : {1, 2, 4, 8})
    if (repeats = std::min(some * fewest, mostRepeats);
        some == 1 || (repeats < needed && some * fewest <= mostRepeats))
      add(plan);
}

void Completer::complete(TeamPlan plan) {
  cover(plan);
  // Blocks share a row only if it has work for each, and if the host knows how long it is.
  constexpr int leastTeam = 128, leastWarps = 8;
  bool isLargeTeam = plan.along == Axis::Column
                         ? plan.teamSize() >= leastTeam && plan.teamSize() <= 512
                         : plan.warps >= leastWarps;
  if (!isLargeTeam || length.hi < 4 * plan.tileLength() || (work.passes.empty() && !work.scan) ||
      llvm::any_of(work.domain, graph::usesDeviceLength))
    return;
  plan.sharing = Sharing::Phases;
  int64_t fewestRows = work.problem.ranges.bounds(product(work.extentsOf(plan.keptAxes))).lo;
  if (plan.blocksPerRow<int64_t>(
          work.problem.card, llvm::divideCeil(std::max<int64_t>(fewestRows, 0), plan.tileRows()),
          INT32_MAX) > 1)
    cover(plan);
  plan.sharing = Sharing::Cluster;
  if (work.problem.target.has(Feature::Clusters) && !work.scan)
    for (plan.cluster = 2; plan.cluster <= 8 && plan.cluster * 2 * plan.tileLength() <= length.hi;
         plan.cluster *= 2)
      cover(plan);
}

/// Lanes lie along the rows.
static void proposeAlong(const RowsWork &work, Completer &completer) {
  int widest = std::min(work.widestVector, std::max(work.narrowestVector, 8));
  int proven = std::gcd(widest, work.domain.back().knownDivisor());
  SmallVector<std::pair<int, const Access *>> vectors{{proven, nullptr}};
  if (proven > work.narrowestVector && work.narrowestVector > 2)
    vectors.emplace_back(work.narrowestVector, nullptr);
  const Access &lead = work.lead();
  auto [shortest, longest] = work.problem.ranges.bounds(work.domain.back());
  if (lead.vectorAlong(work.last(), proven) <
          std::min<int>(widest, vectorBytes / lead.elementBytes) &&
      !work.scan && !lead.address.extra && lead.address.guards.empty() &&
      lead.address.offset.strideAlong(work.last()) == 1 && longest >= 8 * widest)
    vectors.emplace_back(widest, &lead);

  auto keptAxes = llvm::to_vector<6>(llvm::seq(work.last()));
  for (auto [vector, ragged] : vectors)
    for (int team = ragged ? 4 : 1; team <= Target::maxThreadsPerBlock; team *= 2)
      for (int rows = 1; rows == 1 || (rows <= 8 && team <= warpSize && !keptAxes.empty() &&
                                       rows * shortest <= 32 * team);
           rows *= 2)
        completer.complete({.keptAxes = keptAxes,
                            .vector = vector,
                            .warps = std::max(team / warpSize, 4),
                            .threadsAcross = team,
                            .repeats = {rows, 1},
                            .ragged = ragged});
}

/// Lanes lie across the rows, if an access finds its neighbours there.
static void proposeDown(const RowsWork &work, Completer &completer) {
  const Access *across = nullptr;
  for (const Access &access : work.accesses)
    if (access.movesAlong(work.last()) &&
        work.orderOf(access, /*withLast=*/true).back() != work.last() &&
        (!across || &access == &work.lead()))
      across = &access;
  if (!across)
    return;
  Axes keptAxes = work.orderOf(*across, /*withLast=*/false);
  int64_t mostRows = work.problem.ranges.bounds(product(work.extentsOf(keptAxes))).hi;
  int64_t inner = work.problem.ranges.bounds(work.domain[keptAxes.back()]).hi;
  int widest = across->vectorAlong(keptAxes.back(),
                                   std::gcd(8, work.domain[keptAxes.back()].knownDivisor()));
  for (int vector = widest; vector >= 1 && vector * 4 > widest; vector /= 2)
    for (int threads = 1; threads <= 128; threads *= 2)
      for (int rows : {1, 2}) {
        int64_t covered = threads * vector * rows;
        bool fillsSectors =
            threads * vector * across->elementBytes >= sectorBytes || covered >= inner;
        if (!fillsSectors || (threads > 1 && covered / 2 >= mostRows) ||
            (rows > 1 && (threads != warpSize || vector * across->elementBytes >= 8)))
          continue;
        for (int warps : {4, 8, 16})
          if (threads <= warpSize || warps == 4)
            completer.complete({.keptAxes = keptAxes,
                                .along = Axis::Row,
                                .vector = vector,
                                .warps = warps,
                                .threadsAcross = threads,
                                .repeats = {1, rows}});
      }
}

void proposeTeams(const RowsWork &work, Proposals &proposals) {
  Completer completer(work, proposals);
  proposeAlong(work, completer);
  proposeDown(work, completer);
}

} // namespace warpsmith::schedules
