#include "compiler/spills/Comparison.h"

#include "compiler/spills/Printing.h"
#include "runtime/Json.h"
#include "support/Text.h"
#include "support/TextTable.h"

#include <fmt/ranges.h>

#include <set>

namespace warpsmith::spills {

using runtime::jsonArray, runtime::jsonMember, runtime::jsonObject, runtime::jsonString;

namespace {

struct Severity {
  bool failed = false;
  int64_t spilled = 0, stack = 0;
  size_t remarks = 0;
  int64_t registers = 0;

  auto operator<=>(const Severity &) const = default;
};

} // namespace

static Severity worstOf(const Comparison::Row &row) {
  Severity worst;
  for (const Measurement *cell : row.cells)
    if (cell) {
      const runtime::KernelResources &used = cell->resources;
      worst = std::max(worst, {!cell->failure.empty(), used.spillStores + used.spillLoads,
                               used.stack, used.remarks.size(), used.registers});
    }
  return worst;
}

Comparison::Comparison(std::span<const Survey> surveys) {
  std::set<std::string> names;
  std::map<const Target *, int> toolkits;
  for (const Survey &survey : surveys) {
    ++toolkits[survey.target];
    for (const Measurement &kernel : survey.kernels)
      names.insert(kernel.name);
  }
  for (const Survey &survey : surveys) {
    bool needsVersion = toolkits[survey.target] > 1 && !survey.ptxasVersion.empty();
    columns.push_back(
        {survey.target->name + (needsVersion ? " ptxas " + survey.ptxasVersion : ""), &survey});
  }
  for (const std::string &name : names) {
    Row &row = rows.emplace_back(Row{name});
    for (const Survey &survey : surveys)
      row.cells.push_back(survey.find(name));
  }
  std::ranges::sort(rows, [](const Row &a, const Row &b) {
    std::strong_ordering order = worstOf(a) <=> worstOf(b);
    return order != 0 ? order > 0 : a.name < b.name;
  });
}

std::string Comparison::summary() const {
  int failed = 0, spilling = 0, withStack = 0;
  for (const Row &row : rows) {
    Severity worst = worstOf(row);
    failed += worst.failed;
    spilling += worst.spilled > 0;
    withStack += worst.spilled == 0 && worst.stack > 0;
  }
  std::string text = fmt::format("{} {}: {} with spills, {} with only a stack frame", rows.size(),
                                 rows.size() == 1 ? "kernel" : "kernels", spilling, withStack);
  return failed ? fmt::format("{}, {} rejected by ptxas", text, failed) : text;
}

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

std::string printJson(const Comparison &comparison) {
  std::vector<std::string> columns, rows;
  for (const Comparison::Column &column : comparison.columns)
    columns.push_back(jsonObject(surveyJsonMembers(*column.survey)));
  for (const Comparison::Row &row : comparison.rows) {
    std::vector<std::string> cells;
    for (const Measurement *cell : row.cells)
      cells.push_back(cell ? kernelJson(*cell) : "null");
    rows.push_back(jsonObject(
        {{jsonMember("name", jsonString(row.name)), jsonMember("cells", jsonArray(cells))}}));
  }
  return jsonDocument(
      {jsonMember("columns", jsonArray(columns)), jsonMember("kernels", jsonArray(rows))});
}

} // namespace warpsmith::spills
