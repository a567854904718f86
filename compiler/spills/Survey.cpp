#include "compiler/spills/Survey.h"

#include "compiler/cache/Cache.h"
#include "compiler/ptxas/PtxDigest.h"
#include "support/Error.h"
#include "support/Parallel.h"

#include <fmt/ranges.h>

#include <climits>
#include <set>

namespace warpsmith::spills {

std::string Measurement::digest() const { return ptxas::entryDigest(*source->ptx, *entry); }

const Measurement *Survey::find(std::string_view name) const {
  auto found = std::ranges::lower_bound(kernels, name, std::less<>(), &Measurement::name);
  return found != kernels.end() && found->name == name ? &*found : nullptr;
}

void Survey::requireComplete() const {
  if (!failures.empty())
    refuse("{}", fmt::join(failures, "\n"));
  if (kernels.empty())
    refuse("the input has no kernel entry for {}", target->name);
}

/// The source's own target or, if the table lacks that, the oldest one that can stand in.
static const Target &ownTarget(const Source &source) {
  if (const Target *own = findTarget(source.writtenFor.name))
    return *own;
  for (const Target &target : allTargets())
    if (source.writtenFor.assemblesFor(target))
      return target;
  refuse("'{}' is PTX for {}, which assembles for none of the targets that `warpsmith targets` "
         "lists",
         source.label, source.writtenFor.name);
}

static TargetList ownTargets(std::span<const Source> sources) {
  std::set<const Target *> targets;
  for (const Source &source : sources)
    targets.insert(&ownTarget(source));
  if (targets.empty())
    refuse("the input has no kernels");
  return {targets.begin(), targets.end()};
}

/// Of each origin's builds, the one that suits the survey's target best.
static std::vector<const Source *> chooseSources(std::span<const Source> sources, bool ownOnly,
                                                 Survey &survey) {
  const Target &target = *survey.target;
  auto fit = [&](const Source &source) -> std::optional<int> {
    if (ownOnly ? ownTarget(source) != target : !source.writtenFor.assemblesFor(target))
      return std::nullopt;
    return source.writtenFor == target ? INT_MAX : source.writtenFor.ptxFit(target.capability);
  };
  std::map<std::filesystem::path, std::optional<int>> bestFit;
  for (const Source &source : sources)
    bestFit[source.origin] = std::max(bestFit[source.origin], fit(source));

  std::vector<const Source *> chosen;
  std::set<std::filesystem::path> noted;
  for (const Source &source : sources) {
    std::optional<int> best = bestFit[source.origin];
    if (best && fit(source) == best)
      chosen.push_back(&source);
    const std::string &written = source.writtenFor.name;
    if (!ownOnly && !best && noted.insert(source.origin).second)
      survey.notes.push_back(fmt::format("'{}' is PTX for {}, which does not assemble for {}",
                                         source.label, written, target.name));
    if (ownOnly && fit(source) && written != target.name && survey.notes.empty())
      survey.notes.push_back(fmt::format("{} is not in the target table, so its PTX is assembled "
                                         "for {}; choose another with --target",
                                         written, target.name));
  }
  return chosen;
}

namespace {

/// One source for one target.
struct Job {
  const Source *source;
  Survey *survey;
  bool needsPtxas;
  ptxas::Report report;
  std::string failure;
};

} // namespace

/// Only the log is cached: reading a cubin back would cost more than all the rest of a check.
static ptxas::Report assembleCached(const Source &source, const Target &target,
                                    const ptxas::Toolkit &toolkit, const Cache &cache) {
  const std::string &ptx = source.ptx->text();
  CacheKey key = CacheKey("report", target, toolkit).add(ptx);
  if (std::optional<Cache::Parts> parts = cache.load(key); parts && parts->size() == 1)
    return ptxas::parseReport(parts->front(), ptx);
  ptxas::Assembly assembly = ptxas::assemble(toolkit, ptx, target, source.label);
  cache.store(key, {assembly.log});
  return std::move(assembly.report);
}

/// A gate that overlooked an entry would pass whatever that entry did.
static void requireSameEntries(const Source &source, const ptxas::Report &report) {
  const std::vector<ptxas::PtxEntry> &entries = source.ptx->entries();
  for (const ptxas::PtxEntry &entry : entries)
    if (!report.contains(entry.symbol))
      refuse("there is no report on entry {} of '{}'", entry.symbol, source.label);
  if (entries.size() != report.size())
    refuse("'{}' has {} entries by ptxas's count, but {} could be read", source.label,
           report.size(), entries.size());
}

static void run(Job &job, const std::optional<ptxas::Toolkit> &toolkit, const Cache &cache) {
  const Source &source = *job.source;
  try {
    job.report = job.needsPtxas ? assembleCached(source, *job.survey->target, *toolkit, cache)
                                : ptxas::Report{{source.kernel->name, source.kernel->resources}};
    requireSameEntries(source, job.report);
  } catch (const Error &error) {
    job.failure = error.what();
  }
}

static void recordVersion(Survey &survey, const Source &source, const std::string &version) {
  if (!survey.ptxasVersion.empty() && survey.ptxasVersion != version)
    refuse("the figures for '{}' come from ptxas {}, and others for {} from ptxas {}; pass --ptxas "
           "to assemble all with one",
           source.label, version, survey.target->name, survey.ptxasVersion);
  survey.ptxasVersion = version;
}

static void record(const Job &job, const SurveyOptions &options) {
  const Source &source = *job.source;
  Survey &survey = *job.survey;
  if (!job.failure.empty())
    survey.failures.push_back(job.failure);
  for (size_t i = 0; i < source.names.size(); ++i) {
    const ptxas::PtxEntry &entry = source.ptx->entries()[i];
    Measurement &kernel =
        survey.kernels.emplace_back(Measurement{source.names[i], &source, &entry, job.failure});
    if (!job.failure.empty())
      continue;
    kernel.resources = job.report.find(entry.symbol)->second;
    kernel.threads = source.threads  ? source.threads
                     : entry.threads ? entry.threads
                                     : options.threads;
    kernel.dynamicShared = source.dynamicShared;
    if (!kernel.dynamicShared && !source.ptx->usesDynamicShared(entry))
      kernel.dynamicShared = 0;
    if (kernel.threads)
      kernel.blocksPerSm = survey.target->blocksPerSm(
          {*kernel.threads, kernel.resources.registers, kernel.sharedBytes()});
  }
}

std::vector<Survey> survey(std::span<const Source> sources, const SurveyOptions &options) {
  std::vector<Survey> surveys;
  for (const Target *target : options.targets.empty() ? ownTargets(sources) : options.targets)
    surveys.push_back({target});
  std::vector<Job> jobs;
  for (Survey &survey : surveys)
    for (const Source *source : chooseSources(sources, options.targets.empty(), survey))
      jobs.push_back(
          {source, &survey,
           !source->kernel || source->writtenFor != *survey.target || !options.ptxas.empty()});

  std::optional<ptxas::Toolkit> toolkit;
  if (std::ranges::any_of(jobs, &Job::needsPtxas))
    toolkit = ptxas::findToolkit(options.ptxas);
  Cache cache = Cache::fromEnvironment();
  parallelFor(jobs.size(), [&](size_t i) { run(jobs[i], toolkit, cache); });

  for (const Job &job : jobs) {
    recordVersion(*job.survey, *job.source,
                  job.needsPtxas ? toolkit->version : job.source->ptxasVersion);
    record(job, options);
  }
  for (Survey &survey : surveys)
    std::ranges::sort(survey.kernels, {}, &Measurement::name);
  return surveys;
}

} // namespace warpsmith::spills
