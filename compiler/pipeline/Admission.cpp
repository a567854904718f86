#include "compiler/pipeline/Admission.h"

#include "compiler/trial/TrialSizes.h"
#include "simulator/TimeLimit.h"

#include <fmt/ranges.h>

using namespace mlir;

namespace warpsmith {

static std::string describe(const graph::SymbolValues &symbols) {
  std::string text;
  for (const auto &[name, value] : symbols)
    text += fmt::format("{} {}={}", text.empty() ? ", with" : ",", name, value);
  return text;
}

/// Ten times what one block of scalar code would take the simulator.
static double patienceFor(graph::OpKind op, const graph::SymbolValues &symbols) {
  constexpr double least = 2, perMultiplyAdd = 1e-7;
  return least + perMultiplyAdd * trial::workPerRow(op, symbols) *
                     trial::valueOf(product(op.getDomain().drop_back()), symbols);
}

/// Empty if it passes.
static std::string simulate(Session &session, KernelCompiler &compiler, const KernelFamily &family,
                            const arbiter::Contender &contender) {
  const schedules::Problem &problem = family.arbiter->problem;
  CompiledKernel kernel{.choice = {&contender}, .name = family.name};
  compiler.compile(family, kernel);
  std::vector<graph::SymbolValues> sizes = trial::sizesToSimulate(problem, contender.candidate);
  if (sizes.empty())
    return "has not passed the oracle: the op is too large to simulate. `warpsmith tune "
           "--candidate` checks it on a card, and --tuning then lets it in";

  auto device = runtime::Device::open("sim", problem.target.name, warpsmithOpenSimulator);
  for (const graph::SymbolValues &symbols : sizes) {
    FailureOr<trial::Trial> trial = trial::Trial::prepare(problem.op, symbols);
    session.require(trial);
    trial::Rig rig(*trial, device);
    tuning::Result result{.outcome = tuning::Outcome::Wrong};
    try {
      sim::TimeLimit limit(patienceFor(problem.op, symbols));
      result.detail =
          rig.whyWrong(*rig.load(entrantOf(family, kernel)), contender.schedule->budget(problem));
    } catch (const Error &fault) {
      result = {.outcome = tuning::Outcome::Faulted, .detail = fault.what()};
    }
    if (!result.detail.empty())
      return describeFailure(result) + describe(trial::ownSymbols(problem.op, symbols));
  }
  return "";
}

void admitCustomKernels(Session &session, KernelCompiler &compiler, KernelFamily &family) {
  arbiter::Arbiter &arbiter = *family.arbiter;
  for (const arbiter::Contender &contender : arbiter.contenders()) {
    if (!contender.custom)
      continue;
    if (contender.isRunning() && !arbiter.isTimed(contender))
      if (std::string why = simulate(session, compiler, family, contender); !why.empty())
        arbiter.disqualify(contender, why);
    if (!contender.isRunning() && !arbiter.force())
      session.notify(fmt::format("warning: {} is not used for {} on {}, as it {}",
                                 contender.candidate.name, family.name, arbiter.problem.target.name,
                                 contender.rejection));
  }
}

} // namespace warpsmith
