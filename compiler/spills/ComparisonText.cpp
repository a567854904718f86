// A comparison for a terminal, and in Markdown.

#include "compiler/spills/Comparison.h"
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
        for (const std::string &remark : row.cells[i]->resources.remarks)
          lines.push_back(
              fmt::format("{} on {}: {}", row.name, comparison.columns[i].title, remark));
  return lines;
}

static TextTable::Row textCells(const Measurement *cell) {
  if (!cell || !cell->failure.empty())
    return {cell ? "fails" : "n/a"};
  return {std::to_string(cell->resources.registers),
          printSpills(*cell),
          std::to_string(cell->resources.stack),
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
    lines.push_back({row.name});
  for (size_t column = 0; column < comparison.columns.size(); ++column)
    for (size_t line = 0; std::string &cell : textColumn(comparison, column))
      lines[line++].push_back(std::move(cell));
  TextTable table;
  for (TextTable::Row &line : lines)
    table.add(std::move(line));
  std::string text = table.str();
  for (const std::string &remark : remarkLines(comparison))
    text += printable(remark) + '\n';
  return text + comparison.summary() + '\n';
}

static std::string escapeMarkdown(std::string_view text) {
  std::string escaped;
  for (char c : printable(text)) {
    if (std::string_view("\\`*_[]<>|&~$#!@").find(c) != std::string_view::npos)
      escaped += '\\';
    escaped += c;
  }
  return escaped;
}

static std::string markdownCell(const Measurement *cell) {
  if (!cell || !cell->failure.empty())
    return cell ? "**rejected by ptxas**" : "n/a";
  std::vector<std::string> parts = {fmt::format("{} regs", cell->resources.registers)};
  if (std::string spills = printSpills(*cell); spills != "0")
    parts.push_back(fmt::format("**{} B spilled**", spills));
  if (cell->resources.stack)
    parts.push_back(fmt::format("{} B stack", cell->resources.stack));
  parts.push_back(printShared(*cell) + " B shared");
  parts.push_back(escapeMarkdown(printBlocks(*cell)) + " blocks/SM");
  if (cell->jitLocal)
    parts.push_back(fmt::format("{} B jit_local", *cell->jitLocal));
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string printMarkdown(const Comparison &comparison) {
  std::string text = "| kernel |", rule = "|---|";
  for (const Comparison::Column &column : comparison.columns) {
    text += fmt::format(" {} |", column.title);
    rule += "---|";
  }
  text += '\n' + rule + '\n';
  for (const Comparison::Row &row : comparison.rows) {
    text += fmt::format("| {} |", escapeMarkdown(row.name));
    for (const Measurement *cell : row.cells)
      text += fmt::format(" {} |", markdownCell(cell));
    text += '\n';
  }
  text += '\n' + comparison.summary() + '\n';
  for (const std::string &remark : remarkLines(comparison))
    text += "\n- " + escapeMarkdown(remark) + '\n';
  return text;
}

} // namespace warpsmith::spills
