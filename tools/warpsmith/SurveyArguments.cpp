#include "tools/warpsmith/SurveyArguments.h"

#include "compiler/spills/BuildWarnings.h"
#include "compiler/spills/JitLocal.h"
#include "support/Text.h"
#include "support/TextTable.h"

#include <fmt/ranges.h>

namespace warpsmith::cli {

void SurveyArguments::declare(Command &command) {
  command.optional("--target", targets, "Targets, comma-separated, or native; default: the input's")
      .optional("--ptxas", toolkits, "The ptxas to assemble PTX with, or its toolkit's folder")
      .optional("--ptxas-flags", ptxasFlags, "Flags for that ptxas, as in --ptxas-flags=-O2")
      .flag("--from-ptx", fromPtx, "Assemble the PTX even where there is machine code")
      .flag("--warnings", allWarnings, "Find ptxas's warnings however much PTX that assembles")
      .optional("--object", objects, "An object of the input, for what `spills record` kept of it")
      .flag("--all-sections", allSections, "Also read the cubins that a binary carries as data")
      .optional("--threads", threads, "Threads per block, for kernels that state none")
      .optional("--kernel", filter.patterns, "Only kernels whose names contain this; * is any text")
      .flag("--full-names", fullNames, "Do not shorten long names");
  compile.declareProblem(command);
  compile.declareChoice(command);
}

void SurveyArguments::declareDevice(Command &command) {
  device = "auto";
  command.optional("--device", device,
                   "The card that measures jit_local: a number, none, or auto (the default)");
}

std::vector<spills::Source>
SurveyArguments::compileModel(const std::filesystem::path &path,
                              std::vector<spills::Outline> *outlines) const {
  CompileArguments arguments = compile;
  arguments.ptxas = toolkits.empty() ? "" : toolkits.front();
  CompileOptions options = arguments.options(resolveTargets(targets));
  Compilation compilation(path, options);
  bundle::BundleContents built = compilation.build();
  if (outlines)
    outlines->emplace_back(path, built.manifest, built.weights);
  return spills::ownSources(path, built.manifest, [&](size_t target, size_t kernel) {
    bundle::KernelCode &code = built.code[target][kernel];
    return spills::OwnCode{std::move(code.ptx), std::move(code.cubin)};
  });
}

spills::SurveyOptions
SurveyArguments::surveyOptions(std::span<const spills::Source> sources) const {
  spills::SurveyOptions options{.prefersPtx = fromPtx || toolkits.size() > 1,
                                .wantsAllWarnings = allWarnings,
                                .objects = objects,
                                .threads = threads ? std::optional(threads) : std::nullopt,
                                .filter = filter,
                                .showsFullNames = fullNames};
  for (const std::string &flags : ptxasFlags)
    for (std::string_view flag : split(flags, whitespace))
      options.ptxasFlags.emplace_back(flag);
  // A target that the table lacks can be named if the input has machine code for it.
  std::vector<std::string> lists;
  for (const std::string &list : targets) {
    std::vector<std::string_view> names = split(list, ",");
    size_t taken = std::erase_if(names, [&](std::string_view name) {
      auto found = std::ranges::find_if(sources, [&](const spills::Source &source) {
        return source.cubin && !source.isLeftover && source.writtenFor->name == name &&
               !findTarget(name);
      });
      if (found != sources.end() && !std::ranges::count(options.targets, found->writtenFor))
        options.targets.push_back(found->writtenFor);
      return found != sources.end();
    });
    if (!taken || !names.empty())
      lists.push_back(taken ? fmt::to_string(fmt::join(names, ",")) : list);
  }
  if (!lists.empty())
    std::ranges::copy(resolveTargets(lists), std::back_inserter(options.targets));
  return options;
}

void SurveyArguments::printNotes(const Surveyed &measured, std::vector<std::string> notes) const {
  bool wasAssembled = false, hasKernels = false;
  for (const spills::Survey &survey : measured.surveys) {
    hasKernels |= !survey.kernels.empty();
    wasAssembled |= survey.toolkit.has_value();
    notes.insert(notes.end(), survey.notes.begin(), survey.notes.end());
  }
  bool isOnlyRead = hasKernels && !wasAssembled;
  if (isOnlyRead && (fromPtx || toolkits.size() > 1))
    notes.emplace_back("the input has no PTX for these targets, so its machine code is read");
  else if (isOnlyRead && !(toolkits.empty() && ptxasFlags.empty()))
    notes.emplace_back(
        "machine code is read as it is; for the figures of the PTX instead, add --from-ptx");
  std::ranges::move(spills::describeWarningGaps(measured.surveys), std::back_inserter(notes));
  std::set<std::string_view> printed;
  for (const std::string &note : notes)
    if (printed.insert(note).second)
      fmt::print(stderr, "note: {}\n", printable(note));
}

Surveyed SurveyArguments::measure(std::span<const std::string> inputs) const {
  if (threads < 0 || threads > Target::maxThreadsPerBlock)
    throw UsageError{
        fmt::format("--threads is {}; a block has 1 to {}", threads, Target::maxThreadsPerBlock)};
  Surveyed result;
  std::vector<spills::Outline> *outlines = wantsOutlines ? &result.outlines : nullptr;
  spills::Gathered gathered =
      spills::gatherSources(inputs, {[&](const auto &path) { return compileModel(path, outlines); },
                                     outlines, allSections});
  result.sources = std::move(gathered.sources);
  spills::SurveyOptions options = surveyOptions(result.sources);
  for (const std::string &toolkit : toolkits.empty() ? std::vector<std::string>(1) : toolkits) {
    options.ptxas = toolkit;
    for (spills::Survey &survey : spills::survey(result.sources, options)) {
      // Keep the surveys of one target next to each other.
      auto last = std::ranges::find(result.surveys.rbegin(), result.surveys.rend(), survey.target,
                                    &spills::Survey::target);
      result.surveys.insert(last == result.surveys.rend() ? result.surveys.end() : last.base(),
                            std::move(survey));
    }
  }
  spills::measureJitLocal(result.surveys, device);
  printNotes(result, std::move(gathered.notes));
  return result;
}

Surveyed SurveyArguments::measureAll(std::span<const std::string> inputs) const {
  if (toolkits.size() > 1)
    throw UsageError{"only `spills compare` takes --ptxas more than once"};
  Surveyed result = measure(inputs);
  bool isFiltered = !filter.patterns.empty(), hasKernels = false;
  for (const spills::Survey &survey : result.surveys) {
    hasKernels |= !survey.kernels.empty();
    if (!isFiltered || !survey.failures.empty())
      survey.requireComplete();
  }
  if (!hasKernels && !allowsNoMatch)
    refuse("no kernel matches '{}'; `warpsmith inspect` lists them",
           fmt::join(filter.patterns, "' or '"));
  return result;
}

} // namespace warpsmith::cli
