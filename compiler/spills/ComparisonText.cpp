// A comparison for a terminal, and in Markdown.

#include "compiler/spills/Comparison.h"
#include "compiler/spills/Markdown.h"
#include "compiler/spills/Printing.h"
#include "support/Text.h"
#include "support/TextTable.h"

#include <fmt/ranges.h>

namespace warpsmith::spills {

/// `KERNEL on TARGET: C7511: ...`, for every cell.
static std::vector<std::string> remarkLines(const Comparison &comparison) {
  std::vector<std::string> lines;
  for (const Comparison::Row &row : comparison.rows)
    for (size_t i = 0; i < row.cells.size(); ++i)
      if (row.cells[i])
        for (const std::string &remark : notesOn(*row.cells[i]))
          lines.push_back(
              fmt::format("{} on {}: {}", row.label, comparison.columns[i].title, remark));
  return lines;
}

/// `sm_80, sm_86 from machine code; sm_90 from PTX for sm_80`
static std::string printSources(const Comparison &comparison) {
  std::vector<std::pair<std::string, std::vector<std::string_view>>> groups;
  for (const Comparison::Column &column : comparison.columns) {
    if (std::string read = printReadings(*column.survey);
        groups.empty() || groups.back().first != read)
      groups.push_back({read, {}});
    groups.back().second.push_back(column.title);
  }
  std::vector<std::string> parts;
  for (const auto &[read, titles] : groups)
    parts.push_back(fmt::format("{} from {}", fmt::join(titles, ", "), read));
  return fmt::to_string(fmt::join(parts, "; "));
}

static TextTable::Row textCells(const Measurement *cell) {
  if (!cell || !cell->failure.empty())
    return {cell ? "fails" : "n/a"};
  return {printFigure(cell->code.registers),
          printSpills(*cell),
          printFigure(cell->code.stack),
          printShared(*cell),
          printBlocks(*cell),
          printOptional(cell->jitLocal)};
}

/// One column of the comparison is a table of its own, under its title.
static std::vector<std::string> textColumn(const Comparison &comparison, size_t index) {
  const Comparison::Column &column = comparison.columns[index];
  TextTable table("rrrrrr");
  auto addRow = [&](TextTable::Row row) {
    row.resize(column.survey->card ? 6 : 5);
    table.add(std::move(row));
  };
  addRow({"regs", "spills", "stack", "shared", "blocks", "jit_local"});
  for (const Comparison::Row &row : comparison.rows)
    addRow(textCells(row.cells[index]));
  std::string text = column.title + '\n' + table.str();
  std::vector<std::string> lines;
  for (std::string_view line : split(text, "\n"))
    lines.push_back("| " + std::string(line));
  return lines;
}

std::string printText(const Comparison &comparison) {
  std::vector<TextTable::Row> lines = {{""}, {"kernel"}};
  for (const Comparison::Row &row : comparison.rows)
    lines.push_back({row.label});
  for (size_t column = 0; column < comparison.columns.size(); ++column)
    for (size_t line = 0; std::string &cell : textColumn(comparison, column))
      lines[line++].push_back(std::move(cell));
  TextTable table;
  for (TextTable::Row &line : lines)
    table.add(std::move(line));
  std::string text = table.str();
  for (const std::string &remark : remarkLines(comparison))
    text += printable(remark) + '\n';
  return fmt::format("{}{}\n{}\n", text, printSources(comparison), summarise(comparison.rows));
}

static std::string markdownCell(const Measurement *cell) {
  if (!cell || !cell->failure.empty())
    return cell ? "**rejected by ptxas**" : "n/a";
  std::vector<std::string> parts = {printFigure(cell->code.registers) + " regs"};
  if (std::string spills = printSpills(*cell); spills != "0")
    parts.push_back(fmt::format("**{} B spilled**", spills));
  if (cell->code.stack != 0)
    parts.push_back(printFigure(cell->code.stack) + " B stack");
  parts.push_back(printShared(*cell) + " B shared");
  if (cell->blocksPerSm)
    parts.push_back(escapeMarkdown(printBlocks(*cell)) + " blocks/SM");
  if (cell->jitLocal)
    parts.push_back(fmt::format("{} B jit_local", *cell->jitLocal));
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string printMarkdown(const Comparison &comparison) {
  MarkdownReport report{
      .header = {"kernel"},
      .summary = fmt::format("{}. Read: {}.", summarise(comparison.rows), printSources(comparison)),
      .notes = remarkLines(comparison)};
  report.notes.insert(report.notes.begin(), comparison.warningGaps.begin(),
                      comparison.warningGaps.end());
  for (const Comparison::Column &column : comparison.columns)
    report.header.push_back(column.title);
  for (const Comparison::Row &row : comparison.rows) {
    std::vector<std::string> &cells = report.rows.emplace_back(1, escapeMarkdown(row.label));
    std::ranges::transform(row.cells, std::back_inserter(cells), markdownCell);
  }
  return report.str();
}

} // namespace warpsmith::spills
