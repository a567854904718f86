#include "compiler/tuning/Tuner.h"

#include "compiler/tuning/Agenda.h"
#include "compiler/tuning/Contest.h"
#include "support/Parallel.h"

#include <future>
#include <thread>
#include <unistd.h>

using namespace mlir;

namespace warpsmith::tuning {
namespace {

/// A candidate's kernel, which is compiled and loaded once for all buckets.
struct SharedKernel {
  std::once_flag once;
  CompiledKernel kernel;
  trial::Entrant entrant;
  std::unique_ptr<runtime::Model> model;
  /// Jobs still to be measured.
  int users = 0;
};

/// A candidate has two kernels if it must start on an idle card at some sizes only.
using KernelKey = std::pair<const arbiter::Contender *, int>;

class Tuner {
public:
  Tuner(const TuneOptions &options, Venue venue, arbiter::Records earlier, Agenda &agenda);
  void run();

private:
  SharedKernel &compile(const Job &job, const arbiter::Contender &contender);
  void compileAhead(const std::stop_token &stop);
  Entry enter(const Job &job, size_t place);
  void measure(Job &job, std::future<trial::Trial> oracle, size_t number);
  void save(const arbiter::Record &record);
  void release(const Job &job);
  bool isOutOfTime() const { return std::chrono::steady_clock::now() > options.deadline; }

  template <typename... Args>
  void say(fmt::format_string<Args...> format, Args &&...args) const {
    options.compile.notify(fmt::format(format, std::forward<Args>(args)...));
  }

  const TuneOptions &options;
  Venue venue;
  arbiter::Records earlier;
  std::vector<Job> &jobs;
  const size_t alreadyDone;
  std::map<KernelKey, SharedKernel> kernels;
  std::atomic<size_t> done = 0;
  size_t recorded = 0, timed = 0;
};

} // namespace

static KernelKey kernelKey(const Job &job, const arbiter::Contender *contender) {
  const auto &needsIdleCard = contender->candidate.needsIdleCard;
  return {contender, needsIdleCard && needsIdleCard(job.record.last)};
}

Tuner::Tuner(const TuneOptions &options, Venue venue, arbiter::Records earlier, Agenda &agenda)
    : options(options), venue(std::move(venue)), earlier(std::move(earlier)), jobs(agenda.jobs),
      alreadyDone(agenda.alreadyDone) {
  for (const Job &job : jobs)
    for (const arbiter::Contender *contender : job.shortlist.contenders)
      ++kernels[kernelKey(job, contender)].users;
}

SharedKernel &Tuner::compile(const Job &job, const arbiter::Contender &contender) {
  SharedKernel &shared = kernels.at(kernelKey(job, &contender));
  std::call_once(shared.once, [&] {
    arbiter::Sizes measured{{{job.record.last, job.record.last}}};
    shared.kernel = {.choice = {&contender, {measured}}, .name = job.family->name};
    job.subject->compiler.compile(*job.family, shared.kernel);
    shared.entrant = entrantOf(*job.family, shared.kernel);
  });
  return shared;
}

/// Compiles kernels on idle cores, in the order in which they are needed. It stays a limited
/// distance ahead of the device, as the time may run out first.
void Tuner::compileAhead(const std::stop_token &stop) {
  // On Linux this lowers the priority of only this thread, and of the threads and ptxas it starts.
  constexpr int politeness = 10;
  constexpr size_t mostJobsAhead = 12;
  std::ignore = nice(politeness);
  llvm::MapVector<KernelKey, size_t> order;
  for (auto [number, job] : llvm::enumerate(jobs))
    for (const arbiter::Contender *contender : job.shortlist.contenders)
      order.insert({kernelKey(job, contender), number});
  parallelFor(order.size(), [&](size_t index) {
    auto [key, number] = order.begin()[index];
    while (!stop.stop_requested() && number > done + mostJobsAhead)
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    try {
      if (!stop.stop_requested())
        compile(jobs[number], *key.first);
    } catch (const std::exception &) {
      // Ignore the error. The job that needs the kernel compiles it again and reports it.
    }
  });
}

Entry Tuner::enter(const Job &job, size_t place) {
  const arbiter::Contender &contender = *job.shortlist.contenders[place];
  Entry entry{.result = {contender.candidate.name, arbiter::versionOf(contender)},
              .budget = contender.schedule->budget(job.family->arbiter->problem),
              .isIncumbent = place < job.shortlist.incumbents};
  try {
    auto compiling = venue.effort.compiling.run();
    SharedKernel &shared = compile(job, contender);
    entry.entrant = &shared.entrant;
    entry.model = &shared.model;
    if (std::string flaw = flawOf(shared.kernel);
        !flaw.empty() && !entry.isIncumbent && !contender.custom) {
      entry.result.outcome = arbiter::Outcome::Spilled;
      entry.result.detail = flaw;
    }
  } catch (const Error &error) {
    if (contender.custom)
      throw;
    entry.result.outcome = arbiter::Outcome::Faulted;
    entry.result.detail = error.what();
  }
  return entry;
}

static trial::Trial askOracle(const Job &job) try {
  return trial::Trial::prepare(job.family->arbiter->problem.op, job.symbols);
} catch (const std::bad_alloc &) {
  refuse("the host is out of memory");
}

void Tuner::save(const arbiter::Record &record) {
  bool replaces = llvm::any_of(
      earlier.records, [&](const arbiter::Record &each) { return each.measuresSameAs(record); });
  if (replaces || !earlier.problems.empty())
    arbiter::saveRecord(options.output, record);
  else
    arbiter::appendRecord(options.output, record);
  earlier.problems.clear();
  ++recorded;
}

void Tuner::measure(Job &job, std::future<trial::Trial> oracle, size_t number) {
  std::string label = fmt::format("[{}/{}] {} at {}", alreadyDone + number,
                                  alreadyDone + jobs.size(), job.family->name, job.record.last);
  for (const auto &[name, value] : job.record.dims)
    if (!name.starts_with('$'))
      label += fmt::format(", {}={}", name, value);
  std::vector<Entry> entries;
  for (size_t place = 0; place < job.shortlist.contenders.size(); ++place)
    entries.push_back(enter(job, place));
  try {
    {
      auto waiting = venue.effort.oracle.run();
      oracle.wait();
    }
    holdContest(venue, oracle.get(), job.record.key.op, entries);
  } catch (const Error &error) {
    return say("warning: {} is left to the cost model: {}", label, error.what());
  }

  const arbiter::Result *best = nullptr;
  for (const Entry &entry : entries) {
    const arbiter::Result &result = entry.result;
    job.record.results.push_back(result);
    timed += result.outcome == arbiter::Outcome::Timed;
    if (result.outcome == arbiter::Outcome::Timed &&
        (!best || result.nanoseconds < best->nanoseconds))
      best = &result;
    if (result.outcome == arbiter::Outcome::Wrong || result.outcome == arbiter::Outcome::Faulted)
      say("warning: {}: {} {}", label, result.candidate, arbiter::describeFailure(result));
  }
  if (!best)
    return say("warning: {} is left to the cost model: no candidate passed", label);
  save(job.record);
  const arbiter::Result &untuned = job.record.results.front();
  say("{}: {:.2f} us, {}; {}", label, best->nanoseconds * 1e-3, best->candidate,
      untuned.outcome == arbiter::Outcome::Timed
          ? fmt::format("untuned {:.2f} us", untuned.nanoseconds * 1e-3)
          : "the untuned choice is out");
}

/// Unloads the kernels that no later job needs.
void Tuner::release(const Job &job) {
  for (const arbiter::Contender *contender : job.shortlist.contenders) {
    SharedKernel &shared = kernels.at(kernelKey(job, contender));
    if (--shared.users == 0 && shared.model)
      shared.model = nullptr, shared.entrant = {}, shared.kernel = {};
  }
}

void Tuner::run() {
  std::jthread compiler([this](const std::stop_token &stop) { compileAhead(stop); });
  // Prepare only a few buckets ahead of the device, because the oracle's float64 tensors are large.
  size_t ahead = std::clamp<size_t>(usableCores() / 2, 1, 6);
  std::deque<std::future<trial::Trial>> oracles;
  size_t started = 0;
  for (; done < jobs.size() && !isOutOfTime(); ++done) {
    for (; started < std::min(done + ahead, jobs.size()); ++started)
      oracles.push_back(std::async(std::launch::async, askOracle, std::cref(jobs[started])));
    measure(jobs[done], std::move(oracles.front()), done + 1);
    oracles.pop_front();
    release(jobs[done]);
  }
  const Effort &effort = venue.effort;
  if (done > 0)
    say("{} timings took {:.1f} s to plan, {:.1f} s waiting for the compiler, {:.1f} s waiting for "
        "the oracle, {:.1f} s to check and {:.1f} s to time",
        timed, effort.planning.seconds(), effort.compiling.seconds(), effort.oracle.seconds(),
        effort.checking.seconds(), effort.timing.seconds());
  say("{}: {} of {} buckets are tuned for {} on {}{}", options.output.string(),
      alreadyDone + recorded, alreadyDone + jobs.size(), options.compile.targets.front()->name,
      venue.card.name,
      done < jobs.size() ? "; the time is up, and the same command goes on from here" : "");
}

void tune(const TuneOptions &options, Watch &watch) {
  Effort effort;
  bool isRestart = !watch.faults.empty();
  arbiter::Records earlier = arbiter::readRecords(options.output);
  if (!isRestart)
    for (const std::string &problem : earlier.problems)
      options.compile.notify(fmt::format("warning: {}; it will be dropped", problem));
  Agenda agenda = [&] {
    auto planning = effort.planning.run();
    return Agenda(options, earlier.records, isRestart);
  }();
  Venue venue{options.device, *options.compile.card, watch, options.timeout, effort};
  Tuner(options, std::move(venue), std::move(earlier), agenda).run();
}

} // namespace warpsmith::tuning
