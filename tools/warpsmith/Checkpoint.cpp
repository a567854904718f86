#include "tools/warpsmith/Checkpoint.h"

#include "compiler/ptxas/Process.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/Text.h"

#include <fmt/format.h>

namespace warpsmith::cli {

constexpr std::string_view needs =
    "a checkpoint is exported by Python: install Warpsmith's wheel with its `transformers` extra, "
    "and if `python3` is not the Python that has it, set WARPSMITH_PYTHON to the one that does";

/// With -P, Python imports nothing from the current folder, which may be the checkpoint's.
static void runExporter(std::vector<std::string> arguments) {
  std::string python = environmentValue("WARPSMITH_PYTHON");
  arguments.insert(arguments.begin(),
                   {python.empty() ? "python3" : python, "-P", "-m", "warpsmith._export_folder"});
  ptxas::ProcessResult result;
  try {
    result = ptxas::runProcess(arguments);
  } catch (const Error &error) {
    refuse("{}\n{}", error.what(), needs);
  }
  if (result.exitStatus == 0)
    return;
  // A refusal follows whatever the libraries printed.
  std::string lines = "\n" + result.output;
  if (std::string_view cause = after(lines, "\nerror: "); !cause.empty())
    refuse("{}", trim(cause));
  refuse("{}\n{}", trim(result.output), needs);
}

std::vector<ExportedPart> exportCheckpoint(const std::filesystem::path &checkpoint,
                                           const std::filesystem::path &folder,
                                           const std::vector<std::string> &dims, bool asFloat32) {
  if (!std::filesystem::exists(checkpoint / "config.json"))
    refuse("{} is a folder, but no checkpoint, as it has no config.json", checkpoint.string());
  fmt::print(stderr, "exporting {}\n", checkpoint.string());
  std::vector<std::string> arguments{std::filesystem::absolute(checkpoint), folder,
                                     asFloat32 ? "float32" : "auto"};
  arguments.insert(arguments.end(), dims.begin(), dims.end());
  runExporter(arguments);

  // A line for each part: its name, then its dimensions.
  std::string index = readFile(folder / "parts.txt");
  std::vector<ExportedPart> parts;
  for (std::string_view line : split(index, "\n")) {
    std::vector<std::string_view> words = split(line, " ");
    std::string name(words.front());
    parts.push_back({name, folder / (name + ".onnx"), {words.begin() + 1, words.end()}});
  }
  return parts;
}

} // namespace warpsmith::cli
