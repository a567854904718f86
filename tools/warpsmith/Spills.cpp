// `warpsmith spills check|pin|compare|record`

#include "compiler/spills/Comparison.h"
#include "compiler/spills/Gate.h"
#include "compiler/spills/Printing.h"
#include "compiler/spills/TableFolder.h"
#include "compiler/spills/WarningRecord.h"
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
  std::vector<std::string> inputs, gated;
  SurveyArguments survey;
  std::string tables = "arch-tables/spills", reason, format, output;
  bool partial = false, json = false;

  GateScope scope() const;
};

} // namespace

GateScope SpillsArguments::scope() const {
  GateScope scope{partial, survey.filter};
  for (const std::string &list : gated)
    for (std::string_view column : split(list, ",")) {
      if (!std::ranges::count(requestableColumns, column))
        throw UsageError{fmt::format("--gate takes {}, not '{}'",
                                     fmt::join(requestableColumns, " and "), column)};
      scope.requested.emplace(column);
    }
  return scope;
}

/// One survey for each table.
static Surveyed measureForTables(const SpillsArguments &arguments) {
  SurveyArguments survey = arguments.survey;
  survey.allWarnings = true;
  Surveyed measured = survey.measureAll(arguments.inputs);
  for (Survey &whole : std::exchange(measured.surveys, {}))
    std::ranges::move(splitByPtxas(std::move(whole)), std::back_inserter(measured.surveys));
  return measured;
}

/// A line for each table whose code is gone from the inputs.
static std::vector<std::string> lostTables(const Surveyed &measured,
                                           const SpillsArguments &arguments) {
  GateScope scope = arguments.scope();
  if (scope.isPartial)
    return {};
  std::vector<std::string> lines = findLostVersions(arguments.tables, measured.surveys, scope);
  // With --target or --kernel, the other targets are not this run's concern.
  if (arguments.survey.targets.empty() && scope.isWhole())
    std::ranges::move(findLostTargets(arguments.tables, measured.surveys),
                      std::back_inserter(lines));
  return lines;
}

static std::string describe(const Survey &survey) {
  size_t unknown = std::ranges::count(survey.kernels, false, &Measurement::knowsWarnings);
  return fmt::format(
      "{}, ptxas {}, from {}, {}{}", survey.target->name, survey.ptxasVersion,
      printReadings(survey),
      unknown ? fmt::format("warnings not known for {}, ", counted(unknown, "kernel")) : "",
      survey.card ? "card " + survey.card->str() : "jit_local not measured");
}

static void printLines(std::span<const std::string> lines) {
  for (const std::string &line : lines)
    fmt::print("{}\n", line);
}

static void runCheck(const SpillsArguments &arguments) {
  GateScope scope = arguments.scope();
  Surveyed measured = measureForTables(arguments);
  std::vector<std::string> lost = lostTables(measured, arguments);
  for (const std::string &line : lost)
    fmt::print("{}: FAIL\n", line);
  std::vector<PinTable> tables;
  for (const Survey &survey : measured.surveys)
    tables.push_back(loadTable(arguments.tables, survey));

  std::vector<std::string> failed;
  for (size_t i = 0; const Survey &survey : measured.surveys) {
    const PinTable &table = tables[i++];
    Verdict verdict = check(survey, table, scope);
    if (survey.card && !table.hasColumn(jitLocalColumn(*survey.card)))
      fmt::print(stderr, "note: the table for {} has no column {}; `spills pin` adds it\n",
                 survey.target->name, jitLocalColumn(*survey.card));
    if (verdict.ungated)
      fmt::print(stderr,
                 "note: on {}, {} may be empty or lack the target's suffix, which a table of "
                 "format 1 does not gate; `spills pin` updates it\n",
                 survey.target->name, counted(verdict.ungated, "kernel"));
    printLines(verdict.findings);
    fmt::print("{}: {} equal, {} above, {} below, {} unpinned, {} stale, {} without a reason: {}\n",
               describe(survey), verdict.equal, verdict.above, verdict.below, verdict.unpinned,
               verdict.stale, verdict.unexplained, verdict.passed() ? "PASS" : "FAIL");
    if (!verdict.passed() && !std::ranges::count(failed, survey.target->name))
      failed.push_back(survey.target->name);
  }
  if (!failed.empty())
    refuse("the kernels differ from their pins on {}; if that is intended, run `warpsmith spills "
           "pin` with the same arguments and --reason TEXT",
           fmt::join(failed, ", "));
  if (!lost.empty())
    refuse("pinned code is no longer built; if that is intended, delete its table, or say what to "
           "check with --target or --partial");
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
static std::vector<Edit> editTables(const Surveyed &measured, const fs::path &folder,
                                    const PinRequest &request) {
  std::vector<Edit> edits;
  for (const Survey &survey : measured.surveys) {
    fs::path path = tablePath(folder, survey);
    PinTable table = fs::exists(path) ? loadTable(folder, survey) : PinTable();
    std::vector<std::string> changes = pin(survey, table, request);
    edits.push_back({survey, path, std::move(table), std::move(changes)});
  }
  return edits;
}

/// Edits and writes the tables under a lock, since other runs may be pinning other kernels.
static std::vector<Edit> rewriteTables(const Surveyed &measured, const fs::path &folder,
                                       const PinRequest &request) {
  if (!fs::is_directory(folder)) {
    // Try the edits first, so that a refusal does not leave an empty folder.
    editTables(measured, folder, request);
    createFolder(folder);
  }
  FolderLock lock(folder);
  std::vector<Edit> edits = editTables(measured, folder, request);
  for (const Edit &edit : edits)
    if (!edit.changes.empty())
      writeFileAtomically(edit.path, edit.table.str());
  return edits;
}

static void runPin(const SpillsArguments &arguments) {
  GateScope scope = arguments.scope();
  Surveyed measured = measureForTables(arguments);
  for (const Edit &edit :
       rewriteTables(measured, arguments.tables, {arguments.reason, today(), scope})) {
    printLines(edit.changes);
    fmt::print("{}: {} changed in {}\n", describe(edit.survey), counted(edit.changes.size(), "row"),
               edit.path.string());
  }
  for (const std::string &line : lostTables(measured, arguments))
    fmt::print(stderr, "note: {}; `spills check` fails until that table is deleted\n", line);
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
  std::vector<fs::path> named(arguments.inputs.begin(), arguments.inputs.end());
  for (const auto &inputs :
       {named, filesOf(measured.sources), arguments.survey.compile.inputFiles(), toolkits})
    checkSparesInputs(arguments.output, inputs);
  Comparison comparison(measured.surveys);
  std::vector<std::string> failures;
  for (const Survey &survey : measured.surveys)
    failures.insert(failures.end(), survey.failures.begin(), survey.failures.end());
  if (comparison.rows.empty() && failures.empty())
    refuse("the input has no kernel entry for any of the targets{}",
           arguments.survey.filter.patterns.empty() ? "" : " that matches --kernel");

  // Print the kernels that did assemble.
  if (!comparison.rows.empty() && arguments.output.empty())
    fmt::print("{}", render(comparison, arguments));
  else if (!comparison.rows.empty())
    writeFileAtomically(arguments.output, render(comparison, arguments));
  if (!failures.empty())
    refuse("{}", fmt::join(failures, "\n"));
}

static void declareRecord(Command group) {
  auto words = std::make_shared<std::vector<std::string>>();
  group.subcommand("record", "Run nvcc, and keep ptxas's warnings beside the object for the gate")
      .required("COMMAND", *words, "After --, the command that makes one object")
      .action([words] {
        if (int status = compileAndRecord(*words))
          std::exit(status);
      });
}

void declareSpills(Command program) {
  Command group = program.subcommand("spills", "Gate, pin, compare and locate register spills");
  group.requireSubcommand();
  auto arguments = std::make_shared<SpillsArguments>();
  arguments->reason = environmentValue("WARPSMITH_REASON");
  auto declare = [&](const char *name, const char *help, void (*run)(const SpillsArguments &)) {
    Command command = group.subcommand(name, help);
    command.required("INPUT", arguments->inputs, inputHelp);
    arguments->survey.declare(command);
    arguments->survey.declareDevice(command);
    command.action([arguments, run] { run(*arguments); });
    return command;
  };
  auto withTables = [&](Command command) {
    return command
        .optional("--tables", arguments->tables, "The tables' folder; default: arch-tables/spills")
        .optional("--gate", arguments->gated, "Also gate these: registers, shared")
        .flag("--partial", arguments->partial, "Leave the rows of kernels not given here alone");
  };

  withTables(declare("check", "Fail unless every kernel equals its pinned row", runCheck));
  withTables(declare("pin", "Rewrite the rows that moved", runPin))
      .optional("--reason", arguments->reason,
                "Why the rows that moved are not zero; default: WARPSMITH_REASON");
  declare("compare", "Show kernels against targets or toolkits, worst first", runCompare)
      .choice("--format", arguments->format, {"text", "markdown", "md", "json", "html"},
              "Default: by the output's extension, else text")
      .flag("--json", arguments->json, "Short for --format json")
      .optional("-o,--output", arguments->output, "The file to write; default: standard output");
  declareWhy(group);
  declareRecord(group);
}

} // namespace warpsmith::cli
