#include "compiler/pipeline/Admission.h"

#include "compiler/trial/TrialSizes.h"
#include "dialects/graph/Checks.h"
#include "simulator/TimeLimit.h"

#include <fmt/format.h>

using namespace mlir;

namespace warpsmith {

static std::string describe(const graph::SymbolValues &symbols) {
  std::string text;
  for (const auto &[name, value] : symbols)
    text += fmt::format("{} {}={}", text.empty() ? ", with" : ",", name, value);
  return text;
}

/// The simulator's time limit: ten times what one block of scalar code would take.
static double patienceFor(graph::OpKind op, const graph::SymbolValues &symbols) {
  constexpr double least = 2, perMultiplyAdd = 1e-7, perElement = 1e-5;
  double perRow = perMultiplyAdd * trial::workPerRow(op, symbols) +
                  perElement * trial::valueOf(op.getDomain().back(), symbols);
  return least + perRow * trial::valueOf(product(op.getDomain().drop_back()), symbols);
}

/// Empty if it passes.
static std::string simulate(const KernelFamily &family, const CompiledKernel &kernel,
                            const graph::SymbolValues &symbols) {
  const schedules::Problem &problem = family.arbiter->problem;
  std::optional<trial::Trial> trial;
  try {
    trial = trial::Trial::prepare(problem.op, symbols);
  } catch (const Error &error) {
    return fmt::format("cannot be verified: {}", error.what());
  }
  trial::Rig rig(*trial, runtime::Device::open("sim", problem.target.name, warpsmithOpenSimulator));
  arbiter::Result result{.outcome = arbiter::Outcome::Wrong};
  try {
    sim::TimeLimit limit(patienceFor(problem.op, symbols));
    result.detail = rig.whyWrong(*rig.load(entrantOf(family, kernel)),
                                 kernel.choice.winner->schedule->budget(problem));
  } catch (const Error &fault) {
    result = {.outcome = arbiter::Outcome::Faulted, .detail = fault.what()};
  }
  return result.detail.empty() ? "" : describeFailure(result);
}

static void admit(Session &session, KernelCompiler &compiler, KernelFamily &family,
                  const arbiter::Contender &contender) {
  arbiter::Arbiter &arbiter = *family.arbiter;
  const schedules::Problem &problem = arbiter.problem;
  CompiledKernel kernel{.choice = {&contender}, .name = family.name};
  compiler.compile(family, kernel);

  std::vector<graph::SymbolValues> vouched;
  for (const arbiter::Measurement &measurement : arbiter.measurements())
    if (measurement.seconds.contains(&contender))
      vouched.push_back(measurement.record->dims);
  trial::Verification plan = trial::planVerification(problem, contender.candidate, vouched);
  if (!plan.obstacle.empty())
    return arbiter.disqualify(contender, "has not passed the oracle: " + plan.obstacle);
  for (const graph::SymbolValues &symbols : plan.toSimulate)
    if (std::string why = simulate(family, kernel, symbols); !why.empty())
      return arbiter.disqualify(contender, why + describe(trial::ownSymbols(problem.op, symbols)));

  if (!graph::getChecks(problem.op).empty())
    session.notify(fmt::format("warning: {} does not report the faults that {} checks for, such as "
                               "an index out of range or an overflow",
                               contender.candidate.name, family.name));
  if (plan.longest == INT64_MAX)
    return;
  const_cast<arbiter::Contender &>(contender).candidate.longest = plan.longest;
  session.notify(fmt::format(
      "warning: {} is used for {} on {} only while {} is at most {}, as it is verified no further; "
      "`warpsmith tune --candidate` checks larger sizes on a card",
      contender.candidate.name, family.name, problem.target.name, problem.bucketExtent(),
      plan.longest));
}

void admitCustomKernels(Session &session, KernelCompiler &compiler, KernelFamily &family) {
  arbiter::Arbiter &arbiter = *family.arbiter;
  for (const arbiter::Contender &contender : arbiter.contenders()) {
    if (!contender.custom)
      continue;
    if (contender.isRunning())
      admit(session, compiler, family, contender);
    if (!contender.isRunning() && !arbiter.force())
      session.notify(fmt::format("warning: {} is not used for {} on {}, as it {}",
                                 contender.candidate.name, family.name, arbiter.problem.target.name,
                                 contender.rejection));
  }
}

} // namespace warpsmith
