// `warpsmith spills check|pin|compare`

#include "compiler/spills/Comparison.h"
#include "compiler/spills/Gate.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/FolderLock.h"
#include "support/Text.h"
#include "support/TextTable.h"
#include "tools/warpsmith/Commands.h"
#include "tools/warpsmith/SurveyArguments.h"

#include <fmt/ranges.h>

#include <ctime>

namespace warpsmith::cli {

using namespace spills;
namespace fs = std::filesystem;

namespace {

struct SpillsArguments {
  std::vector<std::string> inputs;
  SurveyArguments survey;
  std::string tables = "arch-tables/spills", reason, format, output;
  bool partial = false, json = false;

  Coverage coverage() const { return partial ? Coverage::Partial : Coverage::Whole; }
};

} // namespace

static std::string describe(const Survey &survey) {
  return fmt::format("{}, ptxas {}, {}", survey.target->name, survey.ptxasVersion,
                     survey.card ? "card " + survey.card->str() : "jit_local not measured");
}

static void printLines(std::span<const std::string> lines) {
  for (const std::string &line : lines)
    fmt::print("{}\n", line);
}

static void runCheck(const SpillsArguments &arguments) {
  Surveyed measured = arguments.survey.measureAll(arguments.inputs);
  std::vector<PinTable> tables;
  for (const Survey &survey : measured.surveys)
    tables.push_back(loadTable(arguments.tables, survey));

  std::vector<std::string> failed;
  for (size_t i = 0; const Survey &survey : measured.surveys) {
    const PinTable &table = tables[i++];
    Verdict verdict = check(survey, table, arguments.coverage());
    if (survey.card && !table.hasColumnFor(*survey.card))
      fmt::print(stderr, "note: the table for {} has no column {}; `spills pin` adds it\n",
                 survey.target->name, jitLocalColumn(*survey.card));
    printLines(verdict.findings);
    fmt::print("{}: {} equal, {} above, {} below, {} unpinned, {} stale, {} without a reason: {}\n",
               describe(survey), verdict.equal, verdict.above, verdict.below, verdict.unpinned,
               verdict.stale, verdict.unexplained, verdict.passed() ? "PASS" : "FAIL");
    if (!verdict.passed())
      failed.push_back(survey.target->name);
  }
  if (!failed.empty())
    refuse("the kernels differ from their pins on {}; if that is intended, run `warpsmith spills "
           "pin` with the same arguments and --reason TEXT",
           fmt::join(failed, ", "));
}

static std::string today() {
  std::time_t now = std::time(nullptr);
  char date[16];
  return {date, std::strftime(date, sizeof date, "%F", std::localtime(&now))};
}

namespace {
struct Edit {
  const Survey &survey;
  fs::path path;
  PinTable table;
  std::vector<std::string> changes;
};
} // namespace

/// Edits the tables in memory only, so that one table's refusal leaves all files unchanged.
static std::vector<Edit> editTables(const Surveyed &measured, const SpillsArguments &arguments) {
  std::vector<Edit> edits;
  for (const Survey &survey : measured.surveys) {
    fs::path path = tablePath(arguments.tables, survey);
    PinTable table = fs::exists(path) ? loadTable(arguments.tables, survey) : PinTable();
    std::vector<std::string> changes =
        pin(survey, table, {arguments.reason, today(), arguments.coverage()});
    edits.push_back({survey, path, std::move(table), std::move(changes)});
  }
  return edits;
}

/// Edits and writes the tables under a lock, since other runs may be pinning other kernels.
static std::vector<Edit> rewriteTables(const Surveyed &measured, const SpillsArguments &arguments) {
  if (!fs::is_directory(arguments.tables)) {
    // Try the edits first, so that a refusal does not leave an empty folder.
    editTables(measured, arguments);
    createFolder(arguments.tables);
  }
  FolderLock lock(arguments.tables);
  std::vector<Edit> edits = editTables(measured, arguments);
  for (const Edit &edit : edits)
    if (!edit.changes.empty())
      writeFileAtomically(edit.path, edit.table.str());
  return edits;
}

static void runPin(const SpillsArguments &arguments) {
  Surveyed measured = arguments.survey.measureAll(arguments.inputs);
  for (const Edit &edit : rewriteTables(measured, arguments)) {
    printLines(edit.changes);
    fmt::print("{}: {} changed in {}\n", describe(edit.survey), counted(edit.changes.size(), "row"),
               edit.path.string());
  }
}

static std::string render(const Comparison &comparison, const SpillsArguments &arguments) {
  std::string format = arguments.json ? "json" : arguments.format;
  if (format.empty())
    format = lowerCase(trim(fs::path(arguments.output).extension().native(), "."));
  if (format == "markdown" || format == "md")
    return printMarkdown(comparison);
  if (format == "html" || format == "htm")
    return printHtml(comparison);
  return format == "json" ? printJson(comparison) : printText(comparison);
}

static void runCompare(const SpillsArguments &arguments) {
  if (arguments.json && !arguments.format.empty() && arguments.format != "json")
    throw UsageError{"--json contradicts --format " + arguments.format};
  Surveyed measured = arguments.survey.measure(arguments.inputs);
  std::vector<fs::path> toolkits(arguments.survey.toolkits.begin(),
                                 arguments.survey.toolkits.end());
  for (const auto &inputs :
       {filesOf(measured.sources), arguments.survey.compile.inputFiles(), toolkits})
    checkSparesInputs(arguments.output, inputs);
  Comparison comparison(measured.surveys);
  std::vector<std::string> failures;
  for (const Survey &survey : measured.surveys)
    failures.insert(failures.end(), survey.failures.begin(), survey.failures.end());
  if (comparison.rows.empty() && failures.empty())
    refuse("the input has no kernel entry for any of the targets");

  // Print the kernels that did assemble.
  if (!comparison.rows.empty() && arguments.output.empty())
    fmt::print("{}", render(comparison, arguments));
  else if (!comparison.rows.empty())
    writeFileAtomically(arguments.output, render(comparison, arguments));
  if (!failures.empty())
    refuse("{}", fmt::join(failures, "\n"));
}

void declareSpills(Command program) {
  Command group = program.subcommand("spills", "Gate, pin and compare register spills");
  group.requireSubcommand();
  auto arguments = std::make_shared<SpillsArguments>();
  auto declare = [&](const char *name, const char *help, void (*run)(const SpillsArguments &)) {
    Command command = group.subcommand(name, help);
    command.required("INPUT", arguments->inputs, "PTX files, bundles, folders of those, or models");
    arguments->survey.declare(command);
    arguments->survey.declareDevice(command);
    command.action([arguments, run] { run(*arguments); });
    return command;
  };
  auto withTables = [&](Command command) {
    return command
        .optional("--tables", arguments->tables, "The tables' folder; default: arch-tables/spills")
        .flag("--partial", arguments->partial, "Leave the rows of kernels not given here alone");
  };

  withTables(declare("check", "Fail unless every kernel equals its pinned row", runCheck));
  withTables(declare("pin", "Rewrite the rows that moved", runPin))
      .optional("--reason", arguments->reason, "Why the rows that moved are not zero");
  declare("compare", "Show kernels against targets or toolkits, worst first", runCompare)
      .choice("--format", arguments->format, {"text", "markdown", "md", "json", "html"},
              "Default: by the output's extension, else text")
      .flag("--json", arguments->json, "Short for --format json")
      .optional("-o,--output", arguments->output, "The file to write; default: standard output");
}

} // namespace warpsmith::cli
