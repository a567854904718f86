#include "tools/warpsmith/CompileArguments.h"

#include "compiler/ptxas/Toolkit.h"
#include "passes/graph/weights/quantize/Formats.h"
#include "support/WatchedFiles.h"

#include <fmt/format.h>

#include <unistd.h>

namespace warpsmith::cli {

void CompileArguments::declareProblem(Command command) {
  std::vector<std::string> formats;
  for (const graph::QuantizedFormat &format : graph::allQuantizedFormats())
    formats.push_back(format.name);
  command.optional("--dim", dims, "NAME=N or NAME=LO..HI: the values of a dynamic dimension")
      .choice("--precision", precision, {"f16", "bf16", "tf32"},
              "Multiply an f32 model's matrices in this type")
      .choice("--quantize", quantize, formats, "Round the factors of products to this format")
      .optional("--keep", keeps, "NAME[=FORMAT]: exempt these nodes or weights from the two above")
      .optional("--candidate", candidates, "A hand-written kernel, in the tile dialect or PTX")
      .optional("--card", card, "The card that the cost model assumes");
}

void CompileArguments::declareChoice(Command command) {
  command.optional("--force", forces, "[OP=]CANDIDATE: use this schedule, tier or configuration")
      .optional("--tuning", tuning, "A file from `tune`, or none (default: any compiled in)");
}

void CompileArguments::declareToolkit(Command command) {
  command.optional("--ptxas", ptxas, "The ptxas to use, or its toolkit's folder");
}

void CompileArguments::declare(Command command) {
  declareProblem(command);
  declareChoice(command);
  declareToolkit(command);
}

static void showProgress(size_t done, size_t total) {
  constexpr const char *clearLine = "\r\033[K";
  fmt::print(stderr, "{}", clearLine);
  if (done < total)
    fmt::print(stderr, "compiling kernels: {} of {}", done, total);
}

CompileOptions CompileArguments::options(std::vector<const Target *> targets) const {
  if (ptxas.empty())
    ptxas::requireSoundToolkit(targets);
  CompileOptions options{
      .targets = std::move(targets),
      .card = card.empty() ? nullptr : &parseCard(card),
      .dims = dims,
      .forces = forces,
      .candidates = candidates,
      .keeps = keeps,
      .precision = precision,
      .quantize = quantize,
      .tuning = tuning,
      .notify = [](const std::string &line) { fmt::print(stderr, "{}\n", line); }};
  options.ptxas = ptxas;
  if (isatty(STDERR_FILENO))
    options.progress = showProgress;
  return options;
}

std::vector<std::filesystem::path> CompileArguments::inputFiles() const {
  std::vector<std::filesystem::path> files = watchedFiles();
  files.insert(files.end(), {ptxas, tuning == "none" ? "" : tuning});
  for (std::filesystem::path candidate : candidates) {
    files.push_back(candidate);
    // Its launch description, if it has one.
    files.push_back(candidate.replace_extension(".json"));
  }
  return files;
}

} // namespace warpsmith::cli
