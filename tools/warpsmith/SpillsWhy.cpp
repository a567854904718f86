// `warpsmith spills why INPUT [KERNEL]`

#include "compiler/spills/Severity.h"
#include "compiler/spills/Why.h"
#include "support/TextTable.h"
#include "tools/warpsmith/Commands.h"
#include "tools/warpsmith/SurveyArguments.h"

namespace warpsmith::cli {

using namespace spills;

namespace {

struct WhyArguments {
  std::string input, kernel;
  SurveyArguments survey;
  bool all = false, json = false;
};

} // namespace

/// The kernels to explain, worst first: those asked for, or else those with something to explain.
static std::vector<Explanation> select(std::span<const Survey> surveys,
                                       const WhyArguments &arguments) {
  bool isAskedFor = !arguments.survey.filter.patterns.empty();
  bool isExact = std::ranges::any_of(
      surveys, [&](const Survey &survey) { return survey.find(arguments.kernel); });
  std::vector<Explanation> selected;
  for (const Survey &survey : surveys)
    for (const Measurement &kernel : survey.kernels)
      if (isExact ? kernel.name == arguments.kernel : isAskedFor || !Severity(kernel).isClean())
        selected.push_back({&survey, &kernel});
  std::ranges::sort(selected, [](const Explanation &a, const Explanation &b) {
    return std::tuple(Severity(*b.kernel), a.survey, a.kernel) <
           std::tuple(Severity(*a.kernel), b.survey, b.kernel);
  });
  return selected;
}

static void addTraffic(std::span<const Survey> surveys, std::span<Explanation> explanations) {
  TrafficByKernel traffic;
  for (const Survey &survey : surveys) {
    std::vector<const Measurement *> kernels;
    for (const Explanation &explanation : explanations)
      if (explanation.survey == &survey)
        kernels.push_back(explanation.kernel);
    traffic.merge(findTraffic(survey, kernels));
  }
  for (Explanation &explanation : explanations)
    explanation.traffic = std::move(traffic[explanation.kernel]);
}

static void runWhy(WhyArguments arguments) {
  constexpr size_t mostKernels = 10, mostPlaces = 12;
  if (!arguments.kernel.empty())
    arguments.survey.filter.patterns.push_back(arguments.kernel);
  Surveyed measured = arguments.survey.measureAll({&arguments.input, 1});
  std::vector<Explanation> selected = select(measured.surveys, arguments);
  bool isWhole = arguments.all || arguments.json;
  std::span shown(selected.data(),
                  isWhole ? selected.size() : std::min(selected.size(), mostKernels));
  addTraffic(measured.surveys, shown);
  if (arguments.json)
    fmt::print("{}", printJson(shown));
  else if (selected.empty())
    fmt::print("no kernel spills, has a stack or has a remark\n");
  else
    fmt::print("{}", printText(shown, isWhole ? SIZE_MAX : mostPlaces));
  if (shown.size() < selected.size())
    fmt::print("\nand {}; name one, or pass --all\n",
               counted(selected.size() - shown.size(), "more kernel"));
}

void declareWhy(Command spills) {
  auto arguments = std::make_shared<WhyArguments>();
  Command command =
      spills.subcommand("why", "Show where kernels spill, and what capped their registers");
  command.required("INPUT", arguments->input, inputHelp)
      .optional("KERNEL", arguments->kernel, "A name or a part of one; default: the worst kernels")
      .flag("--all", arguments->all, "List every kernel and place, not only the worst")
      .flag("--json", arguments->json, "Print JSON, of every kernel and place");
  arguments->survey.declare(command);
  command.action([arguments] { runWhy(*arguments); });
}

} // namespace warpsmith::cli
