#include "compiler/tuning/Tuner.h"

#include "compiler/trial/TrialSizes.h"
#include "compiler/tuning/Contest.h"
#include "compiler/tuning/Shortlist.h"
#include "dialects/graph/Model.h"
#include "support/Parallel.h"

#include <future>

using namespace mlir;

namespace warpsmith::tuning {
namespace {

/// A model, compiled as it would be untuned.
struct Subject {
  Subject(const std::string &file, const TuneOptions &tuning, bool isQuiet);

  CompileOptions options;
  Compilation compilation;
  KernelCompiler compiler;
  std::vector<arbiter::CustomKernel> customs;
  TargetKernels untuned;
};

/// A candidate's kernel, which the first bucket to need it compiles.
struct SharedKernel {
  std::once_flag once;
  CompiledKernel kernel;
};

/// One bucket of one op.
struct Job {
  Subject *subject;
  const KernelFamily *family;
  graph::SymbolValues symbols;
  Shortlist shortlist;
  /// Without results, so far.
  Record record;
};

/// What the host does for a job.
struct Preparation {
  trial::Trial trial;
  std::vector<Entry> entries;
  /// Why there is no trial.
  std::string failure;
};

class Tuner {
public:
  Tuner(const TuneOptions &options, Watch &watch);
  void run();

private:
  void plan(Subject &subject);
  Entry compile(const Job &job, size_t place);
  Preparation prepare(const Job &job);
  void measure(Job &job, Preparation prepared, size_t number);
  bool isOutOfTime() const { return std::chrono::steady_clock::now() > options.deadline; }

  template <typename... Args>
  void say(fmt::format_string<Args...> format, Args &&...args) const {
    options.compile.notify(fmt::format(format, std::forward<Args>(args)...));
  }

  const TuneOptions &options;
  Venue venue;
  Records earlier;
  std::vector<std::unique_ptr<Subject>> subjects;
  std::map<const arbiter::Contender *, SharedKernel> kernels;
  std::vector<Job> jobs;
  size_t alreadyDone = 0, recorded = 0;
};

} // namespace

static CompileOptions untunedOptions(CompileOptions options, bool isQuiet) {
  options.tuning = "none";
  options.candidates.clear();
  options.progress = nullptr;
  if (isQuiet)
    options.notify = nullptr;
  return options;
}

Subject::Subject(const std::string &file, const TuneOptions &tuning, bool isQuiet)
    : options(untunedOptions(tuning.compile, isQuiet)), compilation(file, options),
      compiler(compilation.session(), options),
      customs(readCustomKernels(compilation.session(), tuning.compile.candidates)) {
  func::FuncOp model = graph::getModel(compilation.fused());
  if (tuning.models.size() == 1)
    compilation.session().require(arbiter::checkRequests({}, customs, model));
  untuned = std::move(compiler.compile(model, customs).front());
  for (KernelFamily &family : untuned.families)
    for (const arbiter::CustomKernel &custom : customs)
      family.arbiter->enter(custom);
}

static bool covers(const Record &record, const Job &job) {
  auto has = [&](const arbiter::Contender *contender) {
    return llvm::any_of(record.results, [&](const Result &result) {
      return result.candidate == contender->candidate.name &&
             result.version == arbiter::versionOf(*contender);
    });
  };
  return record.measuresSameAs(job.record) && record.device == job.record.device &&
         llvm::all_of(job.shortlist.contenders, has);
}

void Tuner::plan(Subject &subject) {
  for (const KernelFamily &family : subject.untuned.families) {
    const schedules::Problem &problem = family.arbiter->problem;
    if (family.kernels.empty())
      continue;
    for (const arbiter::Illegal &illegal : family.arbiter->illegal())
      if (illegal.schedule == &arbiter::customSchedule && venue.watch.faults.empty())
        say("note: {} is illegal for {}: {}", illegal.name, family.name, illegal.reason);
    for (const trial::TuningBucket &bucket : trial::bucketsToTune(problem)) {
      Job job{&subject, &family, bucket.symbols,
              drawShortlist(family, bucket.sizes, options.breadth),
              Record{.key = arbiter::keyOf(problem),
                     .first = bucket.sizes.lo,
                     .last = bucket.sizes.hi,
                     .dims = trial::ownSymbols(problem.op, bucket.symbols),
                     .device = options.device->name,
                     .isSimulated = options.device->driver.executesPtx}};
      if (llvm::any_of(jobs,
                       [&](const Job &each) { return each.record.measuresSameAs(job.record); }))
        continue;
      if (llvm::any_of(earlier.records, [&](const Record &each) { return covers(each, job); })) {
        ++alreadyDone;
        continue;
      }
      for (const arbiter::Contender *contender : job.shortlist.contenders)
        kernels[contender];
      jobs.push_back(std::move(job));
    }
  }
}

Tuner::Tuner(const TuneOptions &options, Watch &watch)
    : options(options), venue{options.device, *options.compile.card, watch, options.timeout},
      earlier(readRecords(options.output)), subjects(options.models.size()) {
  bool isRestart = !watch.faults.empty();
  for (const std::string &problem : earlier.problems)
    if (!isRestart)
      say("warning: {}; it will be dropped", problem);
  parallelFor(subjects.size(), [&](size_t index) {
    subjects[index] = std::make_unique<Subject>(options.models[index], options, isRestart);
  });
  for (auto &subject : subjects)
    plan(*subject);

  // If time runs out, it has gone to the ops that a run spends the most time in.
  DenseMap<const KernelFamily *, double> weights;
  for (const Job &job : jobs)
    weights[job.family] = job.shortlist.contenders.front()->candidate.cost(job.record.last) *
                          llvm::count(job.subject->untuned.familyOfOp,
                                      job.family - job.subject->untuned.families.data());
  std::ranges::sort(jobs, {}, [&](const Job &job) {
    return std::tuple(-weights[job.family], job.family->name, job.record.key, job.record.last,
                      job.record.dims);
  });
}

Entry Tuner::compile(const Job &job, size_t place) {
  const arbiter::Contender &contender = *job.shortlist.contenders[place];
  Entry entry{.result = {contender.candidate.name, arbiter::versionOf(contender)},
              .budget = contender.schedule->budget(job.family->arbiter->problem),
              .isIncumbent = place < job.shortlist.incumbents};
  auto &[once, kernel] = kernels.at(&contender);
  try {
    std::call_once(once, [&] {
      kernel = {.choice = {&contender}, .name = job.family->name};
      job.subject->compiler.compile(*job.family, kernel);
    });
  } catch (const Error &error) {
    if (contender.custom)
      throw;
    entry.result.outcome = Outcome::Faulted;
    entry.result.detail = error.what();
    return entry;
  }
  entry.entrant = entrantOf(*job.family, kernel);
  if (std::string flaw = flawOf(kernel); !flaw.empty() && !entry.isIncumbent && !contender.custom) {
    entry.result.outcome = Outcome::Spilled;
    entry.result.detail = flaw;
  }
  return entry;
}

Preparation Tuner::prepare(const Job &job) {
  Preparation prepared{.entries = std::vector<Entry>(job.shortlist.contenders.size())};
  auto askOracle = [&] {
    try {
      FailureOr<trial::Trial> trial =
          trial::Trial::prepare(job.family->arbiter->problem.op, job.symbols);
      job.subject->compilation.session().require(trial);
      prepared.trial = std::move(*trial);
    } catch (const Error &error) {
      prepared.failure = error.what();
    } catch (const std::bad_alloc &) {
      prepared.failure = "the host is out of memory";
    }
  };
  parallelFor(1 + prepared.entries.size(), [&](size_t task) {
    if (isOutOfTime())
      return;
    if (task == 0)
      askOracle();
    else
      prepared.entries[task - 1] = compile(job, task - 1);
  });
  return prepared;
}

void Tuner::measure(Job &job, Preparation prepared, size_t number) {
  std::string label = fmt::format("[{}/{}] {} at {}", alreadyDone + number,
                                  alreadyDone + jobs.size(), job.family->name, job.record.last);
  for (const auto &[name, value] : job.record.dims)
    if (!name.starts_with('$'))
      label += fmt::format(", {}={}", name, value);
  try {
    if (prepared.failure.empty())
      holdContest(venue, prepared.trial, job.record.key.op, prepared.entries);
  } catch (const Error &error) {
    prepared.failure = error.what();
  }
  if (!prepared.failure.empty())
    return say("warning: {} is left to the cost model: {}", label, prepared.failure);

  const Result *best = nullptr;
  for (const Entry &entry : prepared.entries) {
    const Result &result = entry.result;
    job.record.results.push_back(result);
    if (result.outcome == Outcome::Timed && (!best || result.nanoseconds < best->nanoseconds))
      best = &result;
    if (result.outcome == Outcome::Wrong || result.outcome == Outcome::Faulted)
      say("warning: {}: {} {}", label, result.candidate, describeFailure(result));
  }
  if (!best)
    return say("warning: {} is left to the cost model: no candidate passed", label);
  saveRecord(options.output, job.record);
  ++recorded;
  const Result &untuned = job.record.results.front();
  say("{}: {:.2f} us, {}; {}", label, best->nanoseconds * 1e-3, best->candidate,
      untuned.outcome == Outcome::Timed
          ? fmt::format("untuned {:.2f} us", untuned.nanoseconds * 1e-3)
          : "the untuned choice is out");
}

void Tuner::run() {
  // The host prepares the next few buckets while the device measures this one.
  size_t ahead = std::clamp<size_t>(usableCores() / 4, 1, 4);
  std::deque<std::future<Preparation>> pending;
  size_t started = 0, done = 0;
  for (; done < jobs.size(); ++done) {
    for (; started < std::min(done + ahead, jobs.size()); ++started)
      pending.push_back(
          std::async(std::launch::async, &Tuner::prepare, this, std::cref(jobs[started])));
    Preparation prepared = pending.front().get();
    pending.pop_front();
    if (isOutOfTime())
      break;
    measure(jobs[done], std::move(prepared), done + 1);
  }
  say("{}: {} of {} buckets are tuned for {} on {}{}", options.output.string(),
      alreadyDone + recorded, alreadyDone + jobs.size(), options.compile.targets.front()->name,
      venue.card.name,
      done < jobs.size() ? "; the time is up, and the same command goes on from here" : "");
}

void tune(const TuneOptions &options, Watch &watch) { Tuner(options, watch).run(); }

} // namespace warpsmith::tuning
