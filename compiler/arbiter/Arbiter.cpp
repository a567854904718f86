#include "compiler/arbiter/Arbiter.h"

#include "dialects/graph/Model.h"
#include "passes/schedules/DependentLaunch.h"
#include "passes/schedules/DeviceLength.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace warpsmith::schedules;

namespace warpsmith::arbiter {

static constexpr StringLiteral notForced = "not forced", notBuilt = "could not be built";

Arbiter::Arbiter(graph::OpKind op, const Target &target, const Card &card)
    : problem{op, target, card, graph::getRanges(op->getParentOfType<func::FuncOp>()),
              graph::allowsTf32In(op)} {}

//===----------------------------------------------------------------------===//
// Candidates and forces
//===----------------------------------------------------------------------===//

static bool hasNothingToDo(graph::OpKind op) {
  ArrayRef<Dim> domain = op.getDomain();
  return product(graph::RowUniformity(op).storesPerRow() ? domain.drop_back() : domain) == 0;
}

LogicalResult Arbiter::gather(ArrayRef<Force> forces, ArrayRef<CustomKernel> customs) {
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
      excluded.push_back({schedule, schedule->name.str(), why});
      continue;
    }
    // The schedules of one kind of op agree on these.
    limits = schedule->bucketLimitsOf(problem);
    regimes = schedule->regimesOf(problem);
    for (Candidate &candidate : schedule->propose(problem))
      entered.push_back({schedule, std::move(candidate)});
  }
  for (const CustomKernel &custom : customs)
    enter(custom);

  forced = forceFor(forces, customs, problem.op);
  if (!forced)
    return success();
  obeyForce();
  return choose().empty() ? refuseForce() : success();
}

void Arbiter::enter(const CustomKernel &custom) {
  if (!custom.isFor(problem.op) || hasNothingToDo(problem.op))
    return;
  if (std::string why = custom.whyIllegal(problem); !why.empty())
    excluded.push_back({&customSchedule, custom.name, why});
  else
    entered.push_back({&customSchedule, custom.candidateFor(problem), "", &custom});
}

void Arbiter::obeyForce() {
  // A candidate's full name selects only it, and not the longer names that start with it.
  std::string fullName = llvm::join(forced->words, "-");
  auto isNamed = [&](const Contender &each) { return each.candidate.name == fullName; };
  bool isFullName = llvm::any_of(entered, isNamed);
  for (Contender &contender : entered)
    if (isFullName ? !isNamed(contender)
                   : !forced->names(*contender.schedule) || !forced->admits(contender.candidate))
      contender.rejection = notForced;
}

LogicalResult Arbiter::refuseForce() const {
  constexpr size_t examples = 8;
  InFlightDiagnostic error = emitError(problem.op.getLoc());
  error << "--force " << forced->text << " leaves no legal candidate for this "
        << problem.op.getKindName() << " on " << problem.target.name;
  for (const Illegal &each : excluded)
    if (forced->names(*each.schedule))
      error << "\n  " << each.name << " is illegal: " << each.reason;
  for (const Contender &each : entered)
    if (!each.isRunning() && each.rejection != notForced)
      error << "\n  " << each.candidate.name << " " << each.rejection;
  if (llvm::any_of(entered, std::mem_fn(&Contender::isRunning))) {
    Interval range = problem.ranges.bounds(problem.bucketExtent());
    error << "\n  those that match cannot run every extent from " << range.lo << " to " << range.hi
          << "; --dim narrows a dynamic one";
  }

  auto isLegal = [](const Contender &each) {
    return each.isRunning() || each.rejection == notForced;
  };
  SetVector<StringRef> schedules;
  for (const Contender &contender : llvm::make_filter_range(entered, isLegal))
    schedules.insert(contender.schedule->name);
  SmallVector<StringRef> named;
  for (const auto &[seconds, contender] : rank())
    if (forced->names(*contender->schedule) && isLegal(*contender))
      named.push_back(contender->candidate.name);
  error << "\n  legal schedules: " << llvm::join(schedules, ", ");
  if (!named.empty())
    error << "\n  the best of " << named.size() << " candidates of " << forced->words.front()
          << ":";
  for (StringRef name : ArrayRef(named).take_front(examples))
    error << "\n    " << name;
  return error;
}

//===----------------------------------------------------------------------===//
// Tuning records
//===----------------------------------------------------------------------===//

const Contender *Arbiter::find(const Result &result) const {
  auto found = llvm::find_if(entered, [&](const Contender &each) {
    return each.candidate.name == result.candidate && versionOf(each) == result.version;
  });
  return found == entered.end() ? nullptr : &*found;
}

/// Why the record is out of date, or "". A changed or absent hand-written kernel never makes it so.
std::string Arbiter::whyStale(const Record &record) const {
  const Result *fastest = nullptr;
  for (const Result &result : record.results) {
    StringRef name = StringRef(result.candidate).split('-').first;
    if (name == customSchedule.name)
      continue;
    for (const Schedule *schedule : allSchedules())
      if (schedule->name == name && result.version != std::to_string(schedule->version))
        return fmt::format("it measured version {} of {}, which is now at version {}",
                           result.version, name.str(), schedule->version);
    if (result.outcome == Outcome::Timed && (!fastest || result.nanoseconds < fastest->nanoseconds))
      fastest = &result;
  }
  if (fastest && !find(*fastest))
    return fmt::format("its fastest, {}, is no legal candidate now", fastest->candidate);
  return "";
}

void Arbiter::consult(ArrayRef<Record> records) {
  if (records.empty())
    return;
  Key key = keyOf(problem);
  SmallVector<const Record *> found = findRecords(records, problem);
  for (const Record &record : llvm::make_pointee_range(found)) {
    if (std::string why = whyStale(record); !why.empty()) {
      stale.push_back(fmt::format("{}: the record is stale: {}", record.place, why));
      continue;
    }
    Measurement &measurement = measured.emplace_back(&record);
    measurement.isBorrowed = !record.key.isForSameOp(key);
    measurement.hasNeighbours =
        !llvm::hasSingleElement(problem.op->getBlock()->getOps<graph::OpKind>());
    for (const Result &result : record.results) {
      const Contender *contender = find(result);
      // From another model's record, ignore spills, which may not recur here, and hand-written
      // kernels, which were verified only for that model.
      if (!contender ||
          (measurement.isBorrowed && (contender->custom || result.outcome == Outcome::Spilled)))
        continue;
      if (result.outcome != Outcome::Timed)
        disqualify(*contender, describeFailure(result));
      else if (contender->canRun(record.last))
        measurement.seconds[contender] = result.nanoseconds * 1e-9;
    }
  }
}

bool Arbiter::isTimed(const Contender &contender) const {
  return llvm::any_of(measured,
                      [&](const Measurement &each) { return each.seconds.contains(&contender); });
}

//===----------------------------------------------------------------------===//
// Choosing
//===----------------------------------------------------------------------===//

void Arbiter::disqualify(const Contender &loser, StringRef reason) {
  for (Contender &each : entered)
    if (&each == &loser && each.isRunning())
      each.rejection = reason, hasDisqualified = true;
}

void Arbiter::strikeOut(const Contender &unbuilt) {
  // Give up on a schedule after this many, since one fault may affect thousands of candidates.
  constexpr int mostFailures = 16;
  if (!unbuilt.isRunning())
    return;
  disqualify(unbuilt, notBuilt);
  failedBuilds.push_back(unbuilt.candidate.name);
  auto isAlike = [&](const Contender &other) { return other.schedule == unbuilt.schedule; };
  auto alike = llvm::make_filter_range(entered, isAlike);
  if (llvm::count_if(alike, [](Contender &each) { return each.rejection == notBuilt; }) <
      mostFailures)
    return;
  for (Contender &other : alike)
    if (other.isRunning())
      other.rejection = "was not tried: too many of its schedule could not be built";
}

LogicalResult Arbiter::checkCovered() const {
  if (!hasDisqualified || !choose().empty())
    return success();
  if (forced)
    return refuseForce();
  if (!failedBuilds.empty())
    return emitError(problem.op.getLoc(), "no kernel could be built for this ")
           << problem.op.getKindName() << " on " << problem.target.name
           << ". The fault is the compiler's; " << strictBuildsVariable << "=1 shows its details";
  return emitError(problem.op.getLoc(), "the tuning records rule out every candidate for this ")
         << problem.op.getKindName() << "; --tuning none ignores them";
}

std::multimap<double, const Contender *> Arbiter::rank() const {
  int64_t size = problem.typical(problem.bucketExtent());
  std::multimap<double, const Contender *> ranking;
  for (const Contender &contender : entered)
    if (contender.canRun(size))
      ranking.emplace(contender.candidate.cost(size), &contender);
  return ranking;
}

/// A copy of the candidate that memoises its costs, for `chooseBuckets`. The original cannot do so,
/// because several threads call it.
static Candidate rememberCosts(const Contender *contender) {
  const Candidate &candidate = contender->candidate;
  auto costAt = [contender](int64_t size, const Regime *regime) {
    auto &ofRegime = contender->knownCosts[regime];
    for (auto [known, seconds] : ofRegime)
      if (known == size)
        return seconds;
    return ofRegime.emplace_back(size, contender->candidate.costAt(size, regime)).second;
  };
  return {
      .cost = [=](int64_t size) { return costAt(size, nullptr); },
      .shortest = candidate.shortest,
      .longest = candidate.longest,
      .multipleOf = candidate.multipleOf,
      .costInRegime = [=](int64_t size, const Regime &regime) { return costAt(size, &regime); }};
}

SmallVector<Choice> Arbiter::choose() const {
  SmallVector<const Contender *, 0> running;
  for (const Contender &contender : entered)
    if (contender.isRunning())
      running.push_back(&contender);
  const auto remembering = llvm::map_to_vector<0>(running, rememberCosts);
  auto candidates = llvm::to_vector<0>(llvm::make_pointer_range(remembering));
  Interval range = problem.ranges.bounds(problem.bucketExtent());
  range.lo = std::max<int64_t>(range.lo, 0);
  SmallVector<Choice> choices;
  for (const Bucket &bucket : chooseBuckets(candidates, range, limits, regimes))
    choices.push_back({running[bucket.candidate], bucket.sizes});
  if (!forced)
    applyMeasurements(choices, measured, range);
  return choices;
}

bool Arbiter::reject(const Contender &loser, StringRef reason) {
  if (!loser.isRunning())
    return true;
  if (loser.custom)
    return false;
  SmallVector<Contender *, 0> rejected;
  for (Contender &other : entered) {
    bool isAlike = other.isRunning() && other.schedule == loser.schedule &&
                   other.candidate.spareRegisters <= loser.candidate.spareRegisters;
    if (&other == &loser)
      other.rejection = reason;
    else if (isAlike && !isTimed(other))
      other.rejection =
          "would spill: it has no more registers to spare than " + loser.candidate.name;
    else
      continue;
    rejected.push_back(&other);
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

/// Decided at twice the last range's lower bound, as that range may have no end.
static bool needsIdleCard(const Choice &choice, const Problem &problem) {
  Interval range = choice.sizes.empty() ? problem.ranges.bounds(problem.bucketExtent())
                                        : choice.sizes.back().range;
  const Candidate &candidate = choice.winner->candidate;
  return candidate.needsIdleCard &&
         candidate.needsIdleCard(range.lo + std::min(range.lo, range.hi - range.lo));
}

tile::KernelOp Arbiter::build(const Choice &choice, ModuleOp module, StringRef name) const {
  const Contender &contender = *choice.winner;
  if (contender.custom)
    return contender.custom->instantiate(problem, module, name);
  KernelBuilder kernel(problem, module, name);
  contender.candidate.build(kernel);
  readLengthOnDevice(kernel, problem);
  overlapWithEarlierKernels(kernel, problem, needsIdleCard(choice, problem));
  return kernel.op();
}

} // namespace warpsmith::arbiter
