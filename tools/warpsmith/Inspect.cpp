// `warpsmith inspect INPUT`

#include "compiler/spills/Printing.h"
#include "runtime/Bundle.h"
#include "support/TextTable.h"
#include "tools/warpsmith/BundleSummary.h"
#include "tools/warpsmith/Commands.h"
#include "tools/warpsmith/Explain.h"
#include "tools/warpsmith/SurveyArguments.h"

namespace warpsmith::cli {

using namespace runtime;
using report::Object, spills::Survey;

namespace {

struct InspectArguments {
  std::string input;
  SurveyArguments survey;
  bool json = false, plan = false, brief = false;
};

} // namespace

static const TargetPlan *planFor(const Manifest *manifest, const Survey &survey) {
  if (!manifest)
    return nullptr;
  auto found = std::ranges::find(manifest->targets, survey.target->name, &TargetPlan::target);
  return found == manifest->targets.end() ? nullptr : &*found;
}

static std::string printText(const Manifest *manifest, std::span<const Survey> surveys,
                             const InspectArguments &arguments) {
  std::string text;
  if (manifest)
    text =
        fmt::format("bundle by {}\n{}", printable(manifest->producer), printInterface(*manifest));
  for (const Survey &survey : surveys) {
    if (survey.kernels.empty() && !manifest)
      continue;
    text += fmt::format("{}{}, ptxas {}{}\n", text.empty() ? "" : "\n", survey.target->name,
                        printable(survey.ptxasVersion),
                        survey.kernels.empty() ? "" : ", from " + spills::printReadings(survey));
    const TargetPlan *plan = planFor(manifest, survey);
    if (plan)
      text += printLaunches(*manifest, *plan, arguments.plan) + '\n';
    text += spills::printKernelTable(survey);
    if (std::string why = plan && !arguments.brief ? printExplanations(*plan) : ""; !why.empty())
      text += '\n' + why;
  }
  return text;
}

static void writeJson(const Manifest *manifest, std::span<const Survey> surveys) {
  auto writeTarget = [&](size_t index, const report::Sink &sink) {
    const Survey &survey = surveys[index];
    Object members = spills::surveyJson(survey);
    if (const TargetPlan *plan = planFor(manifest, survey))
      members = members + launchesJson(*manifest, *plan) +
                Object{{"explanations", explanationsJson(*plan)}};
    auto writeKernel = [&](size_t i, const report::Sink &out) {
      out(kernelJson(survey.kernels[i]).str());
    };
    report::LongObject{members, "kernels", survey.kernels.size(), writeKernel}.write(sink);
  };
  report::LongObject{manifest ? interfaceJson(*manifest) : Object(), "targets", surveys.size(),
                     writeTarget}
      .writeDocument([](std::string_view text) { fmt::print("{}", text); });
}

/// A model that only passes its inputs through compiles to no kernel at all.
static Surveyed measure(const InspectArguments &arguments, const Manifest *manifest) {
  auto hasKernels = [](const TargetPlan &plan) { return !plan.kernels.empty(); };
  if (!manifest || std::ranges::any_of(manifest->targets, hasKernels))
    return arguments.survey.measureAll({&arguments.input, 1});
  Surveyed empty;
  for (const TargetPlan &plan : manifest->targets)
    empty.surveys.push_back({&parseTarget(plan.target), manifest->ptxasVersion});
  return empty;
}

static void runInspect(const InspectArguments &arguments) {
  std::optional<Bundle> bundle;
  // Mapping verifies the weights, as measuring does the code, so a bundle that passes also loads.
  if (spills::isBundle(arguments.input))
    bundle.emplace(arguments.input).mapWeights();
  const Manifest *manifest = bundle ? &bundle->manifest : nullptr;
  Surveyed measured = measure(arguments, manifest);
  // Measuring opens the bundle again, and a recompile in between would mix two versions.
  if (bundle && bundle->isReplaced())
    return runInspect(arguments);
  if (arguments.json)
    writeJson(manifest, measured.surveys);
  else
    fmt::print("{}", printText(manifest, measured.surveys, arguments));
}

void declareInspect(Command program) {
  auto arguments = std::make_shared<InspectArguments>();
  Command command =
      program.subcommand("inspect", "Show a bundle's tensors and launches, and what kernels cost");
  command.required("INPUT", arguments->input, inputHelp)
      .flag("--plan", arguments->plan, "Also print the workspace, and each launch's sizes and grid")
      .flag("--brief", arguments->brief, "Leave out why each kernel was chosen")
      .flag("--json", arguments->json, "Print JSON");
  arguments->survey.declare(command);
  arguments->survey.declareDevice(command);
  command.action([arguments] { runInspect(*arguments); });
}

} // namespace warpsmith::cli
