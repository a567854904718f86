// `warpsmith inspect BUNDLE|FILE.ptx`

#include "compiler/spills/Printing.h"
#include "runtime/Bundle.h"
#include "support/TextTable.h"
#include "tools/warpsmith/BundleSummary.h"
#include "tools/warpsmith/Commands.h"
#include "tools/warpsmith/Explain.h"
#include "tools/warpsmith/SurveyArguments.h"

namespace warpsmith::cli {

using namespace runtime;
using report::Json, report::Object, spills::Survey;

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
    text += fmt::format("{}{}, ptxas {}\n", text.empty() ? "" : "\n", survey.target->name,
                        printable(survey.ptxasVersion));
    const TargetPlan *plan = planFor(manifest, survey);
    if (plan)
      text += printLaunches(*manifest, *plan, arguments.plan) + '\n';
    text += spills::printKernelTable(survey);
    if (std::string why = plan && !arguments.brief ? printExplanations(*plan) : ""; !why.empty())
      text += '\n' + why;
  }
  return text;
}

static std::string printJson(const Manifest *manifest, std::span<const Survey> surveys) {
  auto target = [&](const Survey &survey) {
    Object members = spills::surveyJson(survey);
    if (const TargetPlan *plan = planFor(manifest, survey))
      members = members + launchesJson(*manifest, *plan) +
                Object{{"explanations", explanationsJson(*plan)}};
    return members + Object{{"kernels", Json::arrayOf(survey.kernels, spills::kernelJson)}};
  };
  return report::printDocument((manifest ? interfaceJson(*manifest) : Object()) +
                               Object{{"targets", Json::arrayOf(surveys, target)}});
}

/// Verifies the files' checksums, so that a bundle that passes inspection also loads.
static void verifyFiles(const Bundle &bundle) {
  bundle.mapWeights();
  for (const TargetPlan &plan : bundle.manifest.targets)
    for (const Kernel &kernel : plan.kernels)
      bundle.readCode(plan, kernel, CodeKind::Cubin);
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
  if (spills::isBundle(arguments.input))
    verifyFiles(bundle.emplace(arguments.input));
  const Manifest *manifest = bundle ? &bundle->manifest : nullptr;
  Surveyed measured = measure(arguments, manifest);
  // Measuring opens the bundle again, and a recompile in between would mix two versions.
  if (bundle && bundle->isReplaced())
    return runInspect(arguments);
  fmt::print("{}", arguments.json ? printJson(manifest, measured.surveys)
                                  : printText(manifest, measured.surveys, arguments));
}

void declareInspect(Command program) {
  auto arguments = std::make_shared<InspectArguments>();
  Command command =
      program.subcommand("inspect", "Show a bundle's tensors and launches, and what kernels cost");
  command.required("INPUT", arguments->input, "A bundle, or PTX from any compiler")
      .flag("--plan", arguments->plan, "Also print the workspace, and each launch's sizes and grid")
      .flag("--brief", arguments->brief, "Leave out why each kernel was chosen")
      .flag("--json", arguments->json, "Print JSON");
  arguments->survey.declare(command);
  arguments->survey.declareDevice(command);
  command.action([arguments] { runInspect(*arguments); });
}

} // namespace warpsmith::cli
