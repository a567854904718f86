// The rows schedule: everything but products and attention, at memory speed. It gathers the
// candidates of the forms in Forms.h.

#include "dialects/graph/Caches.h"
#include "passes/schedules/CostModel.h"
#include "passes/schedules/rows/Forms.h"

using namespace mlir;

namespace warpsmith::schedules {

using SharedWork = std::shared_ptr<const RowsWork>;

static Candidate toCandidate(const SharedWork &work, Proposal given) {
  auto proposal = std::make_shared<const Proposal>(std::move(given));
  auto demandAt = [=](const Box &extents) {
    Demand demand(*work, extents);
    demand.warps = proposal->warps;
    demand.registers = proposal->registers;
    demand.instructions = demand.costs.perThread * (work->isFixed ? 1 : demand.costs.dynamicIndex);
    proposal->count(demand);
    return demand;
  };
  return {.name = fmt::format("rows-{}{}{}", work->needsRow() ? "" : "pointwise-", proposal->name,
                              work->multipleOf > 1 ? "-aligned" : ""),
          .cost =
              [=](int64_t length) {
                return meanOver(work->samples(length),
                                [&](const Box &extents) { return demandAt(extents).seconds(); });
              },
          .build =
              [=](KernelBuilder &kernel) {
                kernel.indices.assumed = work->assumed;
                kernel.indices.usesReciprocals = true;
                proposal->build(kernel);
              },
          .longest = proposal->longestRow,
          .multipleOf = work->multipleOf,
          .countsElements = true,
          .spareRegisters = rolesOf(proposal->warps).registersAvailable() - proposal->registers,
          .describeGap =
              [=](int64_t length) { return demandAt(work->samples(length).back()).describeGap(); }};
}

static std::vector<Candidate> propose(const Problem &problem) {
  std::vector<Candidate> candidates;
  auto proposeFor = [&](const SharedWork &work, int widerThan) {
    Proposals proposals;
    if (work->needsRow())
      proposeTeams(*work, proposals);
    proposePatches(*work, proposals);
    proposeStaged(*work, proposals);
    proposeStencils(*work, proposals);
    for (Proposal &proposal : proposals)
      if (proposal.vector > widerThan)
        candidates.push_back(toCandidate(work, std::move(proposal)));
  };
  auto general = std::make_shared<const RowsWork>(problem, 1);
  proposeFor(general, 0);

  // Rows of a dynamic length get further kernels, for the lengths that are whole vectors.
  Dim length = problem.bucketExtent();
  int widest = std::min(general->widestVector, 8), proven = std::gcd(widest, length.knownDivisor());
  if (proven < widest && !length.isConstant() && !graph::usesDeviceLength(length))
    proposeFor(std::make_shared<const RowsWork>(problem, widest), proven);
  return candidates;
}

extern const Schedule rows{
    .name = "rows",
    .tier = Tier::Generic,
    .handles = [](graph::OpKind op) { return isa<graph::RowsOp>(op); },
    .propose = propose,
    .version = 2,
};

} // namespace warpsmith::schedules
