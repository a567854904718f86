// `warpsmith compile`: a model becomes a bundle, or one stage of it becomes text.

#include "compiler/targets/Selection.h"
#include "support/ScratchFolder.h"
#include "tools/warpsmith/BundleSummary.h"
#include "tools/warpsmith/Checkpoint.h"
#include "tools/warpsmith/Commands.h"
#include "tools/warpsmith/CompileArguments.h"
#include "tools/warpsmith/Explain.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace warpsmith::cli {
namespace {

/// In the order of `Stage`.
const std::vector<std::string> stageNames{"graph", "fused", "tile", "nvvm", "llvm", "ptx"};

struct CompileCommand {
  void run() const;
  void compileCheckpoint() const;

  std::string model, output, stageName, paddingMask, sampling;
  int64_t pageSize = 0;
  std::vector<std::string> targets;
  bool deviceLength = false, explains = false;
  CompileArguments arguments;
};

} // namespace

/// An encoder-decoder has several parts, and each gets a bundle: t5.ws becomes t5.encoder.ws.
void CompileCommand::compileCheckpoint() const {
  std::vector<std::filesystem::path> inputs{model};
  if (!output.empty())
    bundle::checkDestination(output, inputs);
  ScratchFolder scratch;
  std::vector<ExportedPart> parts =
      exportCheckpoint(model, scratch.path, arguments.dims, !arguments.precision.empty());
  for (const ExportedPart &part : parts) {
    CompileCommand command = *this;
    command.model = part.model;
    command.arguments.dims = part.dims;
    // Only the last part of an encoder-decoder has a cache.
    if (&part != &parts.back()) {
      command.deviceLength = false;
      command.sampling.clear();
    }
    if (std::filesystem::path whole = output; !output.empty() && parts.size() > 1) {
      whole = (whole / "").parent_path();
      command.output = whole.replace_extension(part.name + whole.extension().string());
      bundle::checkDestination(command.output, inputs);
    }
    command.run();
  }
}

void CompileCommand::run() const {
  if (output.empty() && stageName.empty() && !explains)
    throw UsageError{"give -o OUT.ws for a bundle, or --emit STAGE or --explain for text"};
  if (deviceLength + (pageSize != 0) + !paddingMask.empty() > 1)
    throw UsageError{"give only one of --device-length, --paged and --pack"};
  if (pageSize && (pageSize < 16 || pageSize > 4096 || !std::has_single_bit(size_t(pageSize))))
    throw UsageError{"--paged takes a page's positions, a power of two from 16 to 4096"};
  auto stage = Stage(std::ranges::find(stageNames, stageName) - stageNames.begin());
  bool needsTarget = !output.empty() || explains || stage >= Stage::Tile;
  TargetList named = needsTarget || !targets.empty() ? resolveTargets(targets) : TargetList();
  if (std::filesystem::is_directory(model))
    return compileCheckpoint();
  CompileOptions options = arguments.options(needsTarget ? named : TargetList());
  // The earlier stages need no toolkit, but which loops become kernels depends on the targets.
  options.targets = named;
  options.deviceLength = deviceLength;
  options.pageSize = pageSize;
  options.paddingMask = paddingMask;
  options.sampling = sampling;
  auto checkOutput = [&] {
    std::vector<std::filesystem::path> inputs = arguments.inputFiles();
    inputs.emplace_back(model);
    if (!output.empty())
      bundle::checkDestination(output, inputs);
  };

  checkOutput();
  Compilation compilation(model, options);
  // Check again, now that the model's external data files are known.
  checkOutput();
  if (!stageName.empty())
    fmt::print("{}", compilation.print(stage));
  if (output.empty() && !explains)
    return;
  bundle::BundleContents contents = compilation.build();
  if (explains)
    for (const runtime::TargetPlan &plan : contents.manifest.targets)
      fmt::print("{}", printExplanations(plan));
  if (!output.empty())
    printCompiled(bundle::writeBundle(std::move(contents), output), output);
}

void declareCompile(Command program) {
  auto compile = std::make_shared<CompileCommand>();
  Command command = program.subcommand("compile", "Compile a model to a bundle of cubins");
  command.required("MODEL", compile->model, "An .onnx or .mlir file, or a checkpoint's folder")
      .optional("--target", compile->targets, "Such as sm_90a, sm_86,sm_120a or native")
      .optional("-o,--output", compile->output, "The bundle to write")
      .choice("--emit", compile->stageName, stageNames, "Print this stage on standard output")
      .flag("--device-length", compile->deviceLength,
            "Take the key/value cache's length from device memory")
      .optional("--paged", compile->pageSize, "Keep key/value caches in pages of this size")
      .optional("--pack", compile->paddingMask, "Skip the tokens at which this input is 0")
      .choice("--sample", compile->sampling, {"greedy", "temperature", "top-k", "top-p"},
              "Give tokens in place of logits")
      .flag("--explain", compile->explains, "Print what fused, and why each kernel was chosen");
  compile->arguments.declare(command);
  command.action([compile] { compile->run(); });
}

} // namespace warpsmith::cli
