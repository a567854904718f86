// A survey lists each target's kernels, drops the duplicates, names the rest, and only then
// assembles the PTX that is still wanted.

#include "compiler/spills/Survey.h"

#include "compiler/ptxas/PtxDigest.h"
#include "compiler/spills/BuildWarnings.h"
#include "compiler/spills/Duplicates.h"
#include "compiler/spills/EntryNames.h"
#include "compiler/spills/Listing.h"
#include "compiler/spills/PtxFigures.h"
#include "compiler/spills/Remarks.h"
#include "support/Text.h"
#include "support/TextTable.h"

#include <fmt/ranges.h>

#include <utility>

namespace warpsmith::spills {

using Measurements = std::vector<Measurement>;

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
                  "{} has PTX for {}, assembled here for {}; a build for {} differs wherever "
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
  std::vector<std::vector<Choice>> choices;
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
  measurePtx(surveys, choices, options);
  findBuildWarnings(surveys, sources, options);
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
