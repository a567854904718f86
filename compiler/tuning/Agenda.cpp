#include "compiler/tuning/Agenda.h"

#include "compiler/arbiter/KernelNames.h"
#include "compiler/trial/TrialSizes.h"
#include "dialects/graph/Control.h"
#include "dialects/graph/Model.h"
#include "support/Parallel.h"

using namespace mlir;

namespace warpsmith::tuning {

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

static bool covers(const arbiter::Record &record, const Job &job) {
  auto has = [&](const arbiter::Contender *contender) {
    return llvm::any_of(record.results, [&](const arbiter::Result &result) {
      return result.candidate == contender->candidate.name &&
             result.version == arbiter::versionOf(*contender);
    });
  };
  return record.measuresSameAs(job.record) && record.device == job.record.device &&
         llvm::all_of(job.shortlist.contenders, has);
}

/// The families that `--only` selects. Adds each of its names that the model has to `found`.
static SetVector<const KernelFamily *> select(Subject &subject, ArrayRef<std::string> only,
                                              std::set<std::string> &found) {
  SetVector<const KernelFamily *> families;
  auto ops = graph::collectOps<graph::OpKind>(graph::getModel(subject.compilation.fused()));
  for (auto [op, number] : llvm::zip_equal(ops, subject.untuned.familyOfOp)) {
    if (only.empty())
      families.insert(&subject.untuned.families[number]);
    for (const std::string &name : only)
      if (arbiter::isCalled(op, name)) {
        families.insert(&subject.untuned.families[number]);
        found.insert(name);
      }
  }
  return families;
}

static void noteIllegalCustoms(const KernelFamily &family, const CompileOptions &options) {
  for (const arbiter::Illegal &illegal : family.arbiter->illegal())
    if (illegal.schedule == &arbiter::customSchedule)
      options.notify(
          fmt::format("note: {} is illegal for {}: {}", illegal.name, family.name, illegal.reason));
}

Agenda::Agenda(const TuneOptions &options, ArrayRef<arbiter::Record> earlier, bool isQuiet)
    : subjects(options.models.size()) {
  parallelFor(subjects.size(), [&](size_t index) {
    subjects[index] = std::make_unique<Subject>(options.models[index], options, isQuiet);
  });
  std::set<std::string> found;
  for (Subject &subject : llvm::make_pointee_range(subjects))
    for (const KernelFamily *family : select(subject, options.only, found)) {
      if (family->kernels.empty())
        continue;
      if (!isQuiet)
        noteIllegalCustoms(*family, options.compile);
      add(subject, *family, options, earlier);
    }
  for (const std::string &name : options.only)
    if (!found.contains(name))
      refuse("--only {}: no kernel has that op-kind or node", name);
  putHeaviestFirst();
}

void Agenda::add(Subject &subject, const KernelFamily &family, const TuneOptions &options,
                 ArrayRef<arbiter::Record> earlier) {
  const schedules::Problem &problem = family.arbiter->problem;
  std::vector<trial::TuningBucket> buckets = trial::bucketsToTune(problem);
  std::vector<Shortlist> shortlists(buckets.size());
  parallelFor(buckets.size(), [&](size_t index) {
    shortlists[index] = drawShortlist(family, buckets[index].sizes, options.breadth);
  });
  for (const auto &[bucket, shortlist] : llvm::zip_equal(buckets, shortlists)) {
    Job job{&subject, &family, bucket.symbols, shortlist,
            arbiter::Record{.key = arbiter::keyOf(problem),
                            .first = bucket.sizes.lo,
                            .last = bucket.sizes.hi,
                            .dims = trial::ownSymbols(problem.op, bucket.symbols),
                            .device = options.device->name,
                            .isSimulated = options.device->driver.executesPtx}};
    if (llvm::any_of(jobs, [&](const Job &each) { return each.record.measuresSameAs(job.record); }))
      continue;
    if (llvm::any_of(earlier, [&](const arbiter::Record &each) { return covers(each, job); }))
      ++alreadyDone;
    else
      jobs.push_back(std::move(job));
  }
}

void Agenda::putHeaviestFirst() {
  // A family's weight is the estimated time of its last bucket, times its number of ops.
  DenseMap<const KernelFamily *, double> weights;
  for (const Job &job : jobs) {
    const TargetKernels &untuned = job.subject->untuned;
    weights[job.family] = job.shortlist.contenders.front()->candidate.cost(job.record.last) *
                          llvm::count(untuned.familyOfOp, job.family - untuned.families.data());
  }
  std::ranges::sort(jobs, {}, [&](const Job &job) {
    return std::tuple(-weights[job.family], job.family->name, job.record.key.op, job.record.last,
                      job.record.dims);
  });
}

} // namespace warpsmith::tuning
