// `warpsmith diff OLD NEW`

#include "compiler/spills/Diff.h"

#include "support/Error.h"
#include "tools/warpsmith/Commands.h"
#include "tools/warpsmith/SurveyArguments.h"

namespace warpsmith::cli {

namespace {

struct DiffArguments {
  std::string before, after;
  SurveyArguments survey;
  bool changedOnly = false, json = false, markdown = false, exitCode = false;
};

} // namespace

static void runDiff(const DiffArguments &arguments) {
  if (arguments.changedOnly + arguments.json + arguments.markdown > 1)
    throw UsageError{"--changed-only, --json and --markdown exclude each other"};
  Surveyed before = arguments.survey.measureAll({&arguments.before, 1});
  Surveyed after = arguments.survey.measureAll({&arguments.after, 1});
  spills::Diff diff({arguments.before, before.surveys, before.outlines},
                    {arguments.after, after.surveys, after.outlines});
  if (diff.changes.empty() && !diff.unchanged && !arguments.survey.filter.patterns.empty())
    refuse("no kernel of either side matches --kernel");
  fmt::print("{}", arguments.json          ? printJson(diff)
                   : arguments.markdown    ? printMarkdown(diff)
                   : arguments.changedOnly ? printNames(diff)
                                           : printText(diff));
  if (arguments.exitCode && !(diff.changes.empty() && diff.parts.empty()))
    refuse("{}'{}' and '{}' differ", diff.changes.empty() ? "" : "the kernels of ",
           arguments.before, arguments.after);
}

void declareDiff(Command program) {
  auto arguments = std::make_shared<DiffArguments>();
  arguments->survey.wantsOutlines = arguments->survey.allowsNoMatch = true;
  Command command =
      program.subcommand("diff", "List the kernels, weights and launches that differ");
  command.required("OLD", arguments->before, inputHelp)
      .required("NEW", arguments->after, "Likewise")
      .flag("--changed-only", arguments->changedOnly,
            "Print only the names of the kernels to test again")
      .flag("--json", arguments->json, "Print JSON")
      .flag("--markdown", arguments->markdown, "Print Markdown that fits a pull request's comment")
      .flag("--exit-code", arguments->exitCode, "Exit with 1 if anything differs");
  arguments->survey.declare(command);
  command.action([arguments] { runDiff(*arguments); });
}

} // namespace warpsmith::cli
