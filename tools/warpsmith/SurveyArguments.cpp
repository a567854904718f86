#include "tools/warpsmith/SurveyArguments.h"

#include "compiler/spills/JitLocal.h"
#include "support/TextTable.h"

#include <fmt/format.h>

namespace warpsmith::cli {

void SurveyArguments::declare(Command &command) {
  command.optional("--target", targets, "Targets, comma-separated, or native; default: the input's")
      .optional("--ptxas", toolkits, "The ptxas to assemble with, or its toolkit's folder")
      .optional("--threads", threads, "Threads per block, for entries that state none");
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
  std::vector<spills::Source> sources;
  for (size_t t = 0; t < built.code.size(); ++t)
    for (size_t k = 0; k < built.code[t].size(); ++k)
      sources.push_back(spills::kernelSource(path, built.manifest,
                                             built.manifest.targets[t].kernels[k],
                                             std::move(built.code[t][k].ptx)));
  return sources;
}

Surveyed SurveyArguments::measure(std::span<const std::string> inputs) const {
  if (threads < 0 || threads > Target::maxThreadsPerBlock)
    throw UsageError{
        fmt::format("--threads is {}; a block has 1 to {}", threads, Target::maxThreadsPerBlock)};
  spills::SurveyOptions options{.targets = targets.empty() ? TargetList() : resolveTargets(targets),
                                .threads = threads ? std::optional(threads) : std::nullopt};
  Surveyed result;
  std::vector<spills::Outline> *outlines = wantsOutlines ? &result.outlines : nullptr;
  result.sources = spills::gatherSources(
      inputs, [&](const auto &path) { return compileModel(path, outlines); }, outlines);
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
  for (const spills::Survey &survey : result.surveys)
    for (const std::string &note : survey.notes)
      fmt::print(stderr, "note: {}\n", printable(note));
  return result;
}

Surveyed SurveyArguments::measureAll(std::span<const std::string> inputs) const {
  if (toolkits.size() > 1)
    throw UsageError{"only `spills compare` takes --ptxas more than once"};
  Surveyed result = measure(inputs);
  for (const spills::Survey &survey : result.surveys)
    survey.requireComplete();
  return result;
}

} // namespace warpsmith::cli
