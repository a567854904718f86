// The rows schedule: everything but products and attention, at memory speed. It gathers the
// candidates of the forms in Forms.h.

#include "dialects/graph/Caches.h"
#include "passes/schedules/CostModel.h"
#include "passes/schedules/rows/Forms.h"

using namespace mlir;

namespace warpsmith::schedules {

using SharedWork = std::shared_ptr<const RowsWork>;

namespace {
/// The shapes for which some kernels are built.
struct Premise {
  /// Of a row's length. The value is 0 if it may be any.
  int multipleOf = 1, length = 0;
  /// Whether the side axis is whole vectors.
  bool hasAlignedSide = false;

  std::string suffix() const {
    return (length ? fmt::format("-length{}", length) : "") + (multipleOf > 1 ? "-aligned" : "") +
           (hasAlignedSide ? "-abreast" : "");
  }
};
} // namespace

/// A dynamic row of up to this length gets kernels for that very length.
static constexpr int longestExact = 4;

static Candidate toCandidate(const SharedWork &work, Premise premise, Proposal given) {
  auto proposal = std::make_shared<const Proposal>(std::move(given));
  auto demandAt = [=](const Box &extents) {
    Demand demand(*work, extents);
    demand.warps = proposal->warps;
    demand.registers = proposal->registers;
    demand.instructions = demand.costs.perThread * (work->isFixed ? 1 : demand.costs.dynamicIndex);
    proposal->count(demand);
    return demand;
  };
  auto costAt = [=](int64_t length, const Regime *regime) {
    return meanOver(work->samples(length, regime),
                    [&](const Box &extents) { return demandAt(extents).seconds(); });
  };
  return {.name = fmt::format("rows-{}{}{}", work->needsRow() ? "" : "pointwise-", proposal->name,
                              premise.suffix()),
          .cost = [=](int64_t length) { return costAt(length, nullptr); },
          .build =
              [=](KernelBuilder &kernel) {
                kernel.indices.assumed = work->assumed;
                kernel.indices.usesReciprocals = true;
                proposal->build(kernel);
              },
          .shortest = std::max<int64_t>(proposal->shortestRow, premise.length),
          .longest = premise.length ? premise.length : proposal->longestRow,
          .multipleOf = premise.multipleOf,
          .costInRegime =
              [=](int64_t length, const Regime &regime) {
                bool isRight = !premise.hasAlignedSide || regime.conditions.back().second.multiples;
                return isRight ? costAt(length, &regime) : INFINITY;
              },
          .needsRegime = premise.hasAlignedSide,
          .spareRegisters = rolesOf(proposal->warps, proposal->blocksPerSm).registersAvailable() -
                            proposal->registers,
          .describeGap =
              [=](int64_t length) { return demandAt(work->samples(length).back()).describeGap(); }};
}

static std::vector<Candidate> propose(const Problem &problem) {
  std::vector<Candidate> candidates;
  RowsWork general(problem, {});
  Dim length = problem.bucketExtent();
  auto proposeFor = [&](Premise premise, int widerThan) {
    Assumptions assumed;
    if (premise.length)
      assumed.addValue(*length.getSymbol(), premise.length);
    if (premise.multipleOf > 1)
      assumed.addMultiple(length, premise.multipleOf);
    if (premise.hasAlignedSide)
      assumed.addMultiple(assumed.refine(general.domain[*general.side]), 8);
    auto work = std::make_shared<const RowsWork>(problem, assumed);
    Proposals proposals;
    if (work->needsRow() && !premise.length)
      proposeTeams(*work, proposals);
    proposePatches(*work, proposals);
    proposeWrapped(*work, proposals);
    proposeStaged(*work, proposals);
    proposeStencils(*work, proposals);
    for (Proposal &proposal : proposals)
      if (proposal.vector > widerThan)
        candidates.push_back(toCandidate(work, premise, std::move(proposal)));
  };
  proposeFor({}, 0);

  // Dynamic extents get further kernels, for the values that are whole vectors or very short.
  int widest = std::min(general.widestVector, 8), proven = std::gcd(widest, length.knownDivisor());
  bool canAlign = proven < widest && !length.isConstant() && !graph::usesDeviceLength(length);
  if (canAlign)
    proposeFor({.multipleOf = widest}, proven);
  if (general.regimes().empty())
    return candidates;
  if (general.side && general.domain[*general.side].knownDivisor() % 8) {
    proposeFor({.hasAlignedSide = true}, 1);
    if (canAlign && !general.needsRow())
      proposeFor({.multipleOf = widest, .hasAlignedSide = true}, 1);
  }
  Interval range = problem.ranges.bounds(length);
  for (int exact = 2; exact <= longestExact && length.getSymbol(); ++exact)
    if (range.lo <= exact && exact <= range.hi)
      proposeFor({.length = exact}, 0);
  return candidates;
}

extern const Schedule rows{
    .name = "rows",
    .tier = Tier::Generic,
    .handles = [](graph::OpKind op) { return isa<graph::RowsOp>(op); },
    .propose = propose,
    .version = 3,
    // Lengths span many octaves, and these kernels compile quickly.
    .bucketLimitsOf =
        [](const Problem &) {
          return BucketLimits{
              .mostKernels = 32, .singleSizes = longestExact, .largestSample = 1 << 27};
        },
    .regimesOf = [](const Problem &problem) { return RowsWork(problem, {}).regimes(); },
};

} // namespace warpsmith::schedules
