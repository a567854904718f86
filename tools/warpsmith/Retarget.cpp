// `warpsmith retarget`: finds what a compiled kernel computes, and compiles that for other cards.

#include "compiler/import/DimSetting.h"
#include "compiler/retarget/Contrast.h"
#include "compiler/retarget/Graph.h"
#include "compiler/retarget/Printing.h"
#include "compiler/retarget/Recover.h"
#include "compiler/targets/Selection.h"
#include "support/Files.h"
#include "support/HostTensor.h"
#include "support/ScratchFolder.h"
#include "support/TextTable.h"
#include "support/WatchedFiles.h"
#include "tools/warpsmith/BundleSummary.h"
#include "tools/warpsmith/Commands.h"
#include "tools/warpsmith/CompileArguments.h"
#include "tools/warpsmith/Devices.h"

#include "mlir/IR/BuiltinOps.h"

#include <fmt/ranges.h>

#include <chrono>
#include <unistd.h>

namespace warpsmith::cli {

using description::Description;
using description::Invocation;
using retarget::KernelCode;

namespace {

struct RetargetCommand {
  void run() const;
  description::Dimensions readDimensions() const;
  /// Refuses unless the bundle agrees with the kernel for each target.
  void contrast(const bundle::BundleContents &contents, const KernelCode &code,
                const Invocation &invocation, trial::Budget budget) const;
  /// Runs `body`, and names the description in a refusal.
  template <typename Body>
  auto inDescription(Body body) const {
    try {
      return body();
    } catch (const Error &why) {
      refuse("{}: {}", launch, why.what());
    }
  }

  std::string kernel, launch, output, stageName, device;
  std::vector<std::string> dims, targets;
  CompileArguments arguments;
};

} // namespace

description::Dimensions RetargetCommand::readDimensions() const {
  description::Dimensions given;
  for (const std::string &text : dims) {
    DimSetting setting = DimSetting::parse(text);
    if (setting.lo != setting.hi)
      refuse("--dim {}: a trace holds only at its own sizes, so give one value", text);
    if (!given.emplace(setting.name, setting.lo).second)
      refuse("--dim sets '{}' twice", setting.name);
  }
  return given;
}

/// A terminal gets one line that changes. A log gets a line every ten seconds.
static retarget::Progress showProgress() {
  using Clock = std::chrono::steady_clock;
  return
      [last = Clock::now(), isTerminal = isatty(STDERR_FILENO)](size_t done, size_t total) mutable {
        std::string line = done < total ? fmt::format("tracing blocks: {} of {}", done, total) : "";
        if (isTerminal) {
          fmt::print(stderr, "\r\033[K{}", line);
        } else if (done < total && Clock::now() - last > std::chrono::seconds(10)) {
          fmt::print(stderr, "{}\n", line);
          last = Clock::now();
        }
      };
}

static std::string describeRecovery(const retarget::Recovery &recovery,
                                    const Invocation &invocation) {
  std::string text;
  for (const retarget::Definition &definition : recovery.definitions)
    text += print(definition, invocation.tensors);
  text += fmt::format(
      "\nThis is shown for every element, in {}. It holds over the real "
      "numbers,\nfor finite inputs that do not overlap or overflow, and only for this launch:\n",
      counted(recovery.blocks, "block"));
  for (const description::Tensor &tensor : invocation.tensors)
    text += fmt::format(
        "  {}: {} {}{}\n", tensor.name, nameOf(tensor.type), formatShape(tensor.shape),
        tensor.role == description::Role::Scratch ? ", which is scratch and is dropped"
        : tensor.isDense()                        ? ""
                           : fmt::format(" with strides {}, but dense in the new kernel",
                                         formatShape(tensor.strides)));
  if (std::vector<std::string> scalars = invocation.describeScalars(); !scalars.empty())
    text += fmt::format("  {}\n", fmt::join(scalars, ", "));
  return text;
}

void RetargetCommand::contrast(const bundle::BundleContents &contents, const KernelCode &code,
                               const Invocation &invocation, trial::Budget budget) const {
  for (size_t index = 0; index < contents.code.size(); ++index) {
    // With the others left out, the loader must take this target's kernels.
    bundle::BundleContents one = contents;
    one.manifest.targets = {contents.manifest.targets[index]};
    one.code = {contents.code[index]};
    ScratchFolder folder;
    bundle::writeBundle(one, folder.path);
    const Target &target = parseTarget(one.manifest.targets.front().target);
    runtime::Model model(runtime::Bundle(folder.path), openDeviceFor(device, target));
    printNotices(model);
    auto [agreements, times] = retarget::contrast(code, invocation, model, budget);
    fmt::print(stderr, "{} on {}, against the original; the budget for {} is {:.0e}\n", target.name,
               model.device().name, budget.precision, budget.limit);
    for (const retarget::Agreement &agreement : agreements)
      fmt::print(stderr, "  PASS {} on {} inputs: error {:.1e}\n", agreement.output,
                 agreement.inputs, agreement.error);
    if (times)
      fmt::print(stderr, "  one launch takes {:.1f} us, and the original's {:.1f} us\n",
                 1e6 * times->newSeconds, 1e6 * times->originalSeconds);
  }
}

void RetargetCommand::run() const {
  if (output.empty() == stageName.empty())
    throw UsageError{"give either -o OUT.ws for a bundle, or --emit STAGE for text"};
  CompileOptions options =
      arguments.options(output.empty() ? TargetList() : resolveTargets(targets));
  if (!output.empty()) {
    std::vector<std::filesystem::path> inputs = arguments.inputFiles();
    inputs.insert(inputs.end(), {kernel, launch});
    bundle::checkDestination(output, inputs);
    // A trace can take minutes, so a wrong --device is refused first.
    for (const Target *target : options.targets)
      if (!canRun(*openDeviceFor(device, *target), *target))
        refuse("--device {} cannot run kernels for {}", device, target->name);
  }
  description::Dimensions given = readDimensions();
  std::string text = readFile(launch);
  Description described = inDescription([&] { return Description::parse(text); });
  Invocation invocation = inDescription([&] { return Invocation(described, given); });
  KernelCode code = KernelCode::read(kernel, described.entry, arguments.ptxas);
  inDescription([&] { invocation.checkParameters(code.parameterSizes); });
  if (stageName == "translation")
    return fmt::print("{}", code.ptx);

  retarget::Recovery recovery = retarget::recover(code, invocation, showProgress());
  if (recovery.tracedBlocks < recovery.blocks)
    fmt::print(stderr, "traced {} of {} blocks; the others repeat those\n", recovery.tracedBlocks,
               recovery.blocks);
  fmt::print(stageName == "graph" ? stderr : stdout, "{}", describeRecovery(recovery, invocation));
  std::fflush(stdout);
  if (stageName == "formula")
    return;

  ScratchFolder folder;
  std::filesystem::path model = folder.path / "retargeted.mlir";
  writeFileAtomically(model, retarget::writeGraph(recovery.definitions, invocation.tensors));
  Compilation compilation(model, options);
  // Otherwise the folder's removal would be reported as a change to the model.
  refuseChangedFiles();
  if (stageName == "graph")
    return fmt::print("{}", compilation.print(Stage::Graph));
  bundle::BundleContents contents = compilation.build();
  contrast(contents, code, invocation, trial::budgetFor(compilation.imported()));
  printCompiled(bundle::writeBundle(std::move(contents), output), output);
}

void declareRetarget(Command program) {
  auto retarget = std::make_shared<RetargetCommand>();
  Command command = program.subcommand(
      "retarget", "Find what a compiled kernel computes, and compile that for other cards");
  command.required("KERNEL", retarget->kernel, "PTX, or a cubin for sm_80")
      .required("--launch", retarget->launch, "A .json file that says how the kernel is called")
      .optional("--dim", retarget->dims, "NAME=N: the value of one of its dimensions")
      .optional("--target", retarget->targets, "Such as sm_90a, sm_86,sm_120a or native")
      .optional("-o,--output", retarget->output, "The bundle to write")
      .choice("--emit", retarget->stageName, {"translation", "formula", "graph"},
              "Print this on standard output, and stop")
      .optional("--device", retarget->device,
                "Where old and new are compared (default: card 0 if it fits, else sim)");
  retarget->arguments.declareChoice(command);
  retarget->arguments.declareToolkit(command);
  command.action([retarget] { retarget->run(); });
}

} // namespace warpsmith::cli
