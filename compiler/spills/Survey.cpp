// A survey lists each target's kernels, drops the duplicates, names the rest, and only then
// assembles the PTX that is still wanted.

#include "compiler/spills/Survey.h"

#include "compiler/ptxas/PtxDigest.h"
#include "compiler/spills/Duplicates.h"
#include "compiler/spills/EntryNames.h"
#include "compiler/spills/Reassembly.h"
#include "compiler/spills/Remarks.h"
#include "support/Parallel.h"
#include "support/Text.h"
#include "support/TextTable.h"

#include <fmt/ranges.h>

#include <unordered_map>
#include <utility>

namespace warpsmith::spills {

using Measurements = std::vector<Measurement>;
using Choices = std::vector<Choice>;

std::string Measurement::digest() const {
  return isKnownByPtx() && entry ? ptxas::entryDigest(*source->ptx, *entry)
                                 : fmt::format("{:016x}{:016x}", code.codeHash, code.dataHash);
}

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

/// Runs `read`, and names the source in its refusal.
template <typename Read>
static auto reading(const Source &source, Read read) try {
  return read();
} catch (const Error &cause) {
  refuseUnreadable(source, cause);
}

/// Takes what only ptxas's log tells, which for Warpsmith's own kernels is in the manifest.
static void addReport(Measurement &kernel, const runtime::KernelResources &reported) {
  kernel.remarks = reported.remarks;
  if (std::optional<binary::Moved> spills = kernel.code.spillsBeyondLog) {
    kernel.code.spills = *spills += {reported.spillStores, reported.spillLoads};
    kernel.code.whyUnknown.pop_back();
  }
}

static Measurements listCubin(const Choice &choice, std::string_view bytes) {
  const Source &source = *choice.source;
  binary::Program program(bytes);
  const binary::Cubin &cubin = program.cubin;
  std::unordered_map<std::string_view, const ptxas::PtxEntry *> entries;
  if (source.ptx && !source.packedPtx)
    for (const ptxas::PtxEntry &entry : source.ptx->entries())
      entries[entry.symbol] = &entry;
  Measurements kernels;
  for (binary::Kernel &code : readKernels(program)) {
    Measurement &kernel = kernels.emplace_back(Measurement{choice});
    kernel.code = std::move(code);
    kernel.entry = entries.empty() ? nullptr : entries[kernel.code.symbol];
    kernel.isLinked = cubin.isLinked;
    kernel.ptxasFlags = cubin.ptxasFlags;
    kernel.ptxasVersion = source.kernel                ? source.ptxasVersion
                          : cubin.ptxasVersion.empty() ? "unknown"
                                                       : cubin.ptxasVersion;
    if (source.kernel)
      addReport(kernel, source.kernel->resources);
  }
  for (const Measurement &kernel : kernels)
    entries.erase(kernel.code.symbol);
  if (!entries.empty())
    refuse("it lacks {}, which the PTX beside it has; build it again, or pass --from-ptx",
           entries.begin()->first);
  return kernels;
}

static bool readsCubin(const Choice &choice) {
  return choice.source->cubin && choice.reading != Reading::Ptx;
}

/// A cubin's kernels with their figures, or a PTX module's with only their symbols.
static Measurements listKernels(const Choice &choice) {
  const Source &source = *choice.source;
  Measurements kernels;
  if (readsCubin(choice)) {
    reading(source, [&] {
      kernels =
          source.cubin->read([&](std::string_view bytes) { return listCubin(choice, bytes); });
      addIgnoredBounds(source, kernels);
    });
  } else {
    for (const ptxas::PtxEntry &entry : source.ptx->entries()) {
      Measurement &kernel = kernels.emplace_back(Measurement{choice});
      kernel.entry = &entry;
      kernel.code.symbol = entry.symbol;
    }
  }
  for (Measurement &kernel : kernels)
    startName(kernel);
  return kernels;
}

static Measurements listKernels(std::span<const Choice> choices) {
  std::vector<Measurements> parts(choices.size());
  parallelFor(choices.size(), [&](size_t i) {
    Source &source = *choices[i].source;
    if (!readsCubin(choices[i]) && !source.ptx)
      source.setPtx(reading(source, [&] {
        return source.packedPtx->read([](std::string_view text) { return std::string(text); });
      }));
    parts[i] = listKernels(choices[i]);
  });
  size_t count = 0;
  for (const Measurements &part : parts)
    count += part.size();
  Measurements kernels;
  kernels.reserve(count);
  for (Measurements &part : parts)
    std::ranges::move(std::exchange(part, {}), std::back_inserter(kernels));
  return kernels;
}

namespace {

/// The kernels of one PTX module on one target.
struct Job {
  Survey *survey;
  const Source *source;
  std::vector<Measurement *> kernels;
  std::string failure, note;
};

} // namespace

static void assemble(Job &job) {
  const Source &source = *job.source;
  const ptxas::Toolkit &toolkit = *job.survey->toolkit;
  Reassembly assembly = reassemble(source, *job.survey->target, toolkit);
  if (!assembly.loweredTo.empty())
    job.note = fmt::format("'{}' is newer PTX than ptxas {} reads, so it is assembled as PTX {}",
                           source.label, toolkit.version, assembly.loweredTo);
  // A gate that overlooked an entry would pass whatever that entry did.
  for (const ptxas::PtxEntry &entry : source.ptx->entries())
    if (!assembly.report.contains(entry.symbol))
      refuse("there is no report on entry {} of '{}'", entry.symbol, source.label);
  if (source.ptx->entries().size() != assembly.report.size())
    refuse("'{}' has {} entries by ptxas's count, but {} could be read", source.label,
           assembly.report.size(), source.ptx->entries().size());

  binary::Program program = reading(source, [&] { return binary::Program(assembly.cubin); });
  std::map<std::string, binary::Kernel> built;
  for (binary::Kernel &code : readKernels(program))
    built[code.symbol] = code;
  for (Measurement *kernel : job.kernels) {
    auto code = built.find(kernel->code.symbol);
    if (code == built.end())
      refuse("ptxas wrote no code for entry {} of '{}'", kernel->code.symbol, source.label);
    kernel->code = code->second;
    kernel->ptxasFlags = assembly.flags;
    addReport(*kernel, assembly.report.find(code->first)->second);
  }
  addWarnings(assembly.log, program, job.kernels);
}

static std::vector<Job> findJobs(std::span<Survey> surveys, std::span<const Choices> choices) {
  std::vector<Job> jobs;
  for (size_t i = 0; Survey &survey : surveys) {
    std::map<const Source *, std::vector<Measurement *>> bySource;
    // A file may seem to have no entry only because it was cut, which ptxas will notice.
    for (const Choice &choice : choices[i++])
      if (choice.reading == Reading::Ptx && !choice.source->packedPtx &&
          choice.source->ptx->entries().empty())
        bySource[choice.source];
    for (Measurement &kernel : survey.kernels)
      if (kernel.reading == Reading::Ptx)
        bySource[kernel.source].push_back(&kernel);
    for (auto &[source, kernels] : bySource)
      jobs.push_back({&survey, source, std::move(kernels)});
  }
  return jobs;
}

static void assembleAll(std::vector<Job> jobs, std::span<Survey> surveys,
                        const SurveyOptions &options) {
  if (jobs.empty())
    return;
  ptxas::Toolkit toolkit = ptxas::findToolkit(options.ptxas);
  toolkit.flags = options.ptxasFlags;
  for (Survey &survey : surveys)
    survey.toolkit = toolkit;
  parallelFor(jobs.size(), [&](size_t i) {
    try {
      assemble(jobs[i]);
    } catch (const Error &error) {
      jobs[i].failure = error.what();
    }
  });
  for (const Job &job : jobs) {
    if (!job.failure.empty())
      job.survey->failures.push_back(job.failure);
    if (!job.note.empty())
      job.survey->notes.push_back(job.note);
    for (Measurement *kernel : job.kernels) {
      kernel->failure = job.failure;
      kernel->ptxasVersion = toolkit.version;
    }
  }
}

static void addLaunch(Measurement &kernel, const Target &target, const SurveyOptions &options) {
  const Source &source = *kernel.source;
  kernel.threads = source.threads        ? source.threads
                   : kernel.code.threads ? kernel.code.threads
                                         : options.threads;
  kernel.dynamicShared = source.dynamicShared;
  if (!kernel.dynamicShared && !(kernel.entry ? source.ptx->usesDynamicShared(*kernel.entry)
                                              : kernel.code.mayUseDynamicShared))
    kernel.dynamicShared = 0;
  if (kernel.threads && kernel.code.registers && findTarget(target.name))
    kernel.blocksPerSm =
        target.blocksPerSm({*kernel.threads, *kernel.code.registers, kernel.sharedBytes()});
}

/// Says which inputs were left out, and where code for another target stands in.
static void noteStandIns(Survey &survey, bool ownOnly) {
  const std::string &target = survey.target->name;
  std::map<std::tuple<Reading, std::string_view>, std::set<std::string_view>> inputs;
  for (const Measurement &kernel : survey.kernels)
    if (kernel.source->writtenFor != survey.target)
      inputs[{kernel.reading, kernel.source->writtenFor->name}].insert(kernel.source->label);
  for (const auto &[kind, labels] : inputs) {
    auto [reading, written] = kind;
    std::string subject = fmt::format(
        "'{}'{}", *labels.begin(),
        labels.size() > 1 ? fmt::format(", like {},", counted(labels.size() - 1, "more input"))
                          : "");
    survey.notes.push_back(
        reading == Reading::LeftOut
            ? fmt::format("{} has code for {}, and none that serves {}", subject, written, target)
        : reading == Reading::Cubin
            ? fmt::format("{} has no machine code for {}, so that for {} is read, which its cards "
                          "would load",
                          subject, target, written)
        : ownOnly && !findTarget(written)
            ? fmt::format("{} is not in the target table, so its PTX is assembled for {}; choose "
                          "another with --target",
                          written, target)
            : fmt::format(
                  "{} is PTX for {}, assembled here for {}; a build for {} differs wherever "
                  "the source tests the architecture",
                  subject, written, target, target));
  }
}

static void finish(Survey &survey, std::set<std::string> versions, const SurveyOptions &options) {
  noteStandIns(survey, options.targets.empty());
  auto isLeftOut = [](const Measurement &kernel) { return kernel.reading == Reading::LeftOut; };
  std::ranges::copy_if(survey.kernels, std::back_inserter(survey.leftOut), isLeftOut);
  std::erase_if(survey.kernels, isLeftOut);
  // PTX has no version until it is assembled.
  if (versions.erase("") && survey.toolkit)
    versions.insert(survey.toolkit->version);
  for (Measurement &kernel : survey.kernels) {
    if (!kernel.failure.empty())
      continue;
    addLaunch(kernel, *survey.target, options);
    addOwnRemarks(kernel, *survey.target);
  }
  survey.ptxasVersion = fmt::to_string(fmt::join(versions, ", "));
}

std::vector<Survey> survey(std::span<Source> sources, const SurveyOptions &options) {
  joinSeparateBuilds(sources);
  ChoiceRules rules{.ownOnly = options.targets.empty(),
                    .prefersPtx = options.prefersPtx,
                    .prefersOwnPtx = !options.ptxas.empty() || !options.ptxasFlags.empty()};
  std::vector<Survey> surveys;
  std::vector<Choices> choices;
  for (const Target *target : rules.ownOnly ? ownTargets(sources) : options.targets) {
    choices.push_back(chooseSources(sources, *target, rules));
    Survey survey{.target = target,
                  .kernels = listKernels(choices.back()),
                  .showsFullNames = options.showsFullNames};
    dropDuplicates(survey.kernels);
    surveys.push_back(std::move(survey));
  }
  nameKernels(surveys);
  std::vector<std::set<std::string>> versions;
  for (Survey &survey : surveys) {
    versions.emplace_back();
    for (const Measurement &kernel : survey.kernels)
      if (kernel.reading != Reading::LeftOut)
        versions.back().insert(kernel.ptxasVersion);
    std::erase_if(survey.kernels, [&](const Measurement &kernel) {
      return !options.filter.matches(kernel.name, kernel.code.symbol);
    });
  }
  assembleAll(findJobs(surveys, choices), surveys, options);
  for (size_t i = 0; Survey &survey : surveys)
    finish(survey, std::move(versions[i++]), options);
  // nvcc's link adds a cubin without kernels, for its default target.
  auto isIdle = [](const Survey &survey) {
    return survey.ptxasVersion.empty() && survey.failures.empty();
  };
  if (rules.ownOnly && !std::ranges::all_of(surveys, isIdle))
    std::erase_if(surveys, isIdle);
  return surveys;
}

std::vector<Survey> splitByPtxas(Survey whole) {
  std::map<std::string, Measurements> byVersion;
  for (std::string_view version : split(whole.ptxasVersion, ", "))
    byVersion[std::string(version)];
  for (Measurement &kernel : std::exchange(whole.kernels, {}))
    byVersion[kernel.ptxasVersion].push_back(std::move(kernel));
  Measurements leftOut = std::exchange(whole.leftOut, {});
  std::vector<Survey> parts;
  for (auto &[version, kernels] : byVersion) {
    parts.push_back(whole);
    parts.back().ptxasVersion = version;
    parts.back().kernels = std::move(kernels);
  }
  if (!parts.empty())
    parts.back().leftOut = std::move(leftOut);
  return parts;
}

} // namespace warpsmith::spills
