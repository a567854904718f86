#include "compiler/arbiter/Arbiter.h"

#include "dialects/graph/Model.h"
#include "passes/schedules/DependentLaunch.h"
#include "passes/schedules/DeviceLength.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace warpsmith::schedules;

namespace warpsmith::arbiter {

static Problem problemOf(graph::OpKind op, const Target &target, const Card &card) {
  auto model = op->getParentOfType<func::FuncOp>();
  return {op, target, card, graph::getRanges(model), graph::allowsTf32(model)};
}

Arbiter::Arbiter(graph::OpKind op, const Target &target, const Card &card)
    : problem(problemOf(op, target, card)) {}

static bool hasNothingToDo(graph::OpKind op) {
  ArrayRef<Dim> domain = op.getDomain();
  return product(graph::RowUniformity(op).storesPerRow() ? domain.drop_back() : domain) == 0;
}

/// A force that names its op beats one that does not, and a later one beats an earlier.
static const Force *forceFor(ArrayRef<Force> forces, graph::OpKind op) {
  const Force *found = nullptr;
  for (const Force &force : forces)
    if (force.appliesTo(op) && (!found || found->op.empty() || !force.op.empty()))
      found = &force;
  return found;
}

LogicalResult Arbiter::gather(ArrayRef<Force> forces) {
  if (hasNothingToDo(problem.op))
    return success();
  if (auto op = dyn_cast<graph::Product>(problem.op.getOperation()))
    for (const Dim &extent : {op.getM(), op.getN(), op.getDepth()})
      if (problem.ranges.bounds(extent).lo > INT32_MAX)
        return emitError(op.getLoc(), "a product's M, N and K must each be below 2^31, and one is ")
               << extent.str();

  for (const Schedule *schedule : allSchedules()) {
    if (!schedule->handles(problem.op))
      continue;
    if (std::string why = schedule->whyIllegal(problem); !why.empty()) {
      illegal.emplace_back(schedule, why);
      continue;
    }
    for (Candidate &candidate : schedule->propose(problem))
      contenders.push_back({schedule, std::move(candidate)});
  }

  const Force *force = forceFor(forces, problem.op);
  if (!force)
    return success();
  // A full name means that candidate, not also those whose names go on from it.
  std::string fullName = llvm::join(force->words, "-");
  auto isNamed = [&](const Contender &each) { return each.candidate.name == fullName; };
  bool isFullName = llvm::any_of(contenders, isNamed);
  for (Contender &contender : contenders)
    if (isFullName ? !isNamed(contender)
                   : !force->names(*contender.schedule) || !force->admits(contender.candidate))
      contender.rejection = "not forced";
  return choose().empty() ? refuse(*force) : success();
}

LogicalResult Arbiter::refuse(const Force &force) const {
  constexpr size_t examples = 8;
  InFlightDiagnostic error = emitError(problem.op.getLoc());
  error << "--force " << force.text << " leaves no legal candidate for this "
        << problem.op.getKindName() << " on " << problem.target.name;
  for (const auto &[schedule, why] : illegal)
    if (force.names(*schedule))
      error << "\n  " << schedule->name << " is illegal: " << why;
  if (llvm::any_of(contenders, [](const Contender &each) { return each.rejection.empty(); })) {
    Interval range = problem.ranges.bounds(problem.bucketExtent());
    error << "\n  those that match cannot run every extent from " << range.lo << " to " << range.hi
          << "; --dim narrows a dynamic one";
  }

  SetVector<StringRef> schedules;
  for (const Contender &contender : contenders)
    schedules.insert(contender.schedule->name);
  SmallVector<StringRef> named;
  for (const auto &[seconds, contender] : rank())
    if (force.names(*contender->schedule))
      named.push_back(contender->candidate.name);
  error << "\n  legal schedules: " << llvm::join(schedules, ", ");
  if (!named.empty())
    error << "\n  the best of " << named.size() << " candidates of " << force.words.front() << ":";
  for (StringRef name : ArrayRef(named).take_front(examples))
    error << "\n    " << name;
  return error;
}

std::multimap<double, const Contender *> Arbiter::rank() const {
  int64_t size = problem.typical(problem.bucketExtent());
  std::multimap<double, const Contender *> ranking;
  for (const Contender &contender : contenders)
    if (size <= contender.candidate.longest && size % contender.candidate.multipleOf == 0)
      ranking.emplace(contender.candidate.cost(size), &contender);
  return ranking;
}

SmallVector<Choice> Arbiter::choose() const {
  SmallVector<const Contender *, 0> running;
  for (const Contender &contender : contenders)
    if (contender.rejection.empty())
      running.push_back(&contender);
  auto candidates = llvm::map_to_vector<0>(running, [](auto *each) { return &each->candidate; });
  Interval range = problem.ranges.bounds(problem.bucketExtent());
  range.lo = std::max<int64_t>(range.lo, 0);
  return llvm::map_to_vector(chooseBuckets(candidates, range), [&](const Bucket &bucket) {
    return Choice{running[bucket.candidate], bucket.sizes};
  });
}

bool Arbiter::reject(const Contender &loser, StringRef reason) {
  if (!loser.rejection.empty())
    return true;
  SmallVector<Contender *, 0> rejected;
  for (Contender &other : contenders) {
    if (other.rejection.empty() && other.schedule == loser.schedule &&
        other.candidate.spareRegisters <= loser.candidate.spareRegisters) {
      other.rejection = reason;
      rejected.push_back(&other);
    }
  }
  SmallVector<Choice> left = choose();
  bool fallsToGeneric = loser.schedule->tier != Tier::Generic && llvm::any_of(left, [](Choice &c) {
                          return c.winner->schedule->tier == Tier::Generic;
                        });
  if (!left.empty() && !fallsToGeneric)
    return true;
  for (Contender *other : rejected)
    other->rejection.clear();
  return false;
}

tile::KernelOp Arbiter::build(const Contender &contender, ModuleOp module, StringRef name) const {
  KernelBuilder kernel(problem, module, name);
  contender.candidate.build(kernel);
  readLengthOnDevice(kernel, problem);
  overlapWithEarlierKernels(kernel, problem);
  return kernel.op();
}

LogicalResult checkForces(ArrayRef<Force> forces, func::FuncOp model) {
  for (const Force &force : forces) {
    if (llvm::none_of(allSchedules(), [&](const Schedule *each) { return force.names(*each); })) {
      auto names = llvm::map_range(allSchedules(), [](const Schedule *each) { return each->name; });
      return emitError(UnknownLoc::get(model.getContext()), "--force ")
             << force.text << " must start with a schedule (" << llvm::join(names, ", ")
             << ") or a tier (generic, portable, native)";
    }
    if (!force.op.empty() && llvm::none_of(model.getOps<graph::OpKind>(),
                                           [&](graph::OpKind op) { return force.appliesTo(op); }))
      return emitError(UnknownLoc::get(model.getContext()), "--force ")
             << force.text << ": no kernel of this model has the op-kind or the node '" << force.op
             << "'";
  }
  return success();
}

} // namespace warpsmith::arbiter
