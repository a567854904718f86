// `warpsmith check`: compiles a model, runs it, and compares it with the reference evaluator.

#include "compiler/check/Check.h"
#include "compiler/targets/Selection.h"
#include "tools/warpsmith/Commands.h"
#include "tools/warpsmith/CompileArguments.h"
#include "tools/warpsmith/Devices.h"
#include "tools/warpsmith/TensorFolder.h"

#include <fmt/ranges.h>

namespace warpsmith::cli {

namespace {

struct CheckCommand {
  void run() const;
  TargetList chooseTargets() const;
  /// Prints a line for each output, and gives the causes of a failure.
  std::vector<std::string> check(const Target &target) const;

  std::string model, device, inputFolder;
  std::vector<std::string> targets;
  int64_t seed = 0;
  CompileArguments arguments;
};

} // namespace

TargetList CheckCommand::chooseTargets() const {
  if (!targets.empty())
    return resolveTargets(targets);
  if (TargetList named = targetsFromEnvironment(); !named.empty() && !device.starts_with("sim:"))
    return named;
  return {&targetOfDevice(!device.empty() ? device : findCard() ? "0" : "sim")};
}

static std::string_view verdictOn(const check::OutputReport &output) {
  return !output.passed() ? "FAIL" : output.isVacuous ? "VOID" : "PASS";
}

static std::string describeError(const check::OutputReport &output, const trial::Budget &common) {
  if (output.isVacuous && output.comparison.passed)
    return "no finite element to compare";
  std::string text = fmt::format("error {:.1e}", output.comparison.error);
  if (output.quantizationError)
    text += fmt::format(", and {:.1e} from the unquantised model", *output.quantizationError);
  if (output.budget.limit > common.limit ||
      (common.usualLimit > 0 && output.comparison.error > common.usualLimit))
    text +=
        fmt::format("; the model amplifies rounding, so its budget is {:.1e}", output.budget.limit);
  if (output.budget.flips > 0)
    text += fmt::format("; the model has near ties, so {} may differ", output.budget.flips);
  return text;
}

std::vector<std::string> CheckCommand::check(const Target &target) const {
  check::Checker checker(model, arguments.options({&target}), openDeviceFor(device, target));
  std::vector<HostTensor> inputs = inputFolder.empty()
                                       ? checker.drawInputs(seed)
                                       : readInputs(inputFolder, checker.model().manifest());
  printNotices(checker.model());

  check::Report report = checker.run(inputs);
  fmt::print("{} on {}, with {}; the budget for {} is {:.0e}\n", target.name,
             checker.model().device().name, report.dimensions, report.budget.precision,
             report.budget.limit);
  std::vector<std::string> causes;
  bool isWrong = false;
  for (const check::OutputReport &output : report.outputs) {
    const trial::Comparison &comparison = output.comparison;
    fmt::print("  {} {} {} {}: {}\n", verdictOn(output), output.name, nameOf(output.type),
               formatShape(output.shape), describeError(output, report.budget));
    if (output.divergence)
      fmt::print("    its KL divergence from the original is {:.2e}, and {:.1f}% of its rows keep "
                 "their top choice\n",
                 output.divergence->nats, 100 * output.divergence->sameTop);
    isWrong |= !comparison.passed;
    if (!comparison.passed)
      causes.push_back(fmt::format("output '{}' for {} is wrong: {}", output.name, target.name,
                                   comparison.describe()));
    else if (!output.objection.empty())
      causes.push_back(
          fmt::format("output '{}' for {} {}", output.name, target.name, output.objection));
  }
  std::fflush(stdout);
  if (isWrong)
    causes.push_back(checker.explainFailure(inputs));
  return causes;
}

void CheckCommand::run() const {
  std::vector<std::string> causes;
  for (const Target *target : chooseTargets())
    std::ranges::move(check(*target), std::back_inserter(causes));
  if (!causes.empty())
    refuse("{}", fmt::join(causes, "\n  "));
}

void declareCheck(Command program) {
  auto check = std::make_shared<CheckCommand>();
  Command command = program.subcommand(
      "check", "Compile and run a model, and compare it with a float64 reference");
  command.required("MODEL", check->model, "An .onnx file, or an .mlir file in the graph dialect")
      .optional("--target", check->targets,
                "One or more, such as sm_86,sm_90a (default: the device's)")
      .optional("--device", check->device,
                "A card's number, sim or sim:TARGET (default: card 0 if it fits, else sim)")
      .optional("--inputs", check->inputFolder,
                "A folder with NAME.npy for each input (default: draw them)")
      .optional("--seed", check->seed, "For the inputs that are drawn");
  check->arguments.declare(command);
  command.action([check] { check->run(); });
}

} // namespace warpsmith::cli
