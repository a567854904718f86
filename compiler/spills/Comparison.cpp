#include "compiler/spills/Comparison.h"

#include "compiler/spills/BuildWarnings.h"
#include "compiler/spills/Printing.h"
#include "support/TextTable.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace warpsmith::spills {

using report::Json, report::Object;

Comparison::Comparison(std::span<const Survey> surveys)
    : warningGaps(describeWarningGaps(surveys)) {
  std::map<const Target *, int> toolkits;
  for (const Survey &survey : surveys)
    ++toolkits[survey.target];
  std::map<std::string_view, Row> byName;
  for (const Survey &survey : surveys) {
    for (const Measurement &kernel : survey.kernels) {
      Row &row = byName[kernel.name];
      row.cells.resize(surveys.size());
      row.cells[columns.size()] = &kernel;
      row.worst = std::max(row.worst, Severity(kernel));
    }
    bool needsVersion = toolkits[survey.target] > 1 && !survey.ptxasVersion.empty();
    columns.push_back(
        {survey.target->name + (needsVersion ? " ptxas " + survey.ptxasVersion : ""), &survey});
  }
  for (auto &[name, row] : byName) {
    row.name = name;
    row.label = surveys.front().display(name);
    rows.push_back(std::move(row));
  }
  std::ranges::sort(rows, [](const Row &a, const Row &b) {
    return a.worst != b.worst ? a.worst > b.worst : a.name < b.name;
  });
}

std::string summarise(std::span<const Comparison::Row> rows) {
  int failed = 0, spilling = 0, withStack = 0, unknown = 0, remarked = 0;
  for (const Comparison::Row &row : rows) {
    auto any = [&](auto holds) {
      return std::ranges::any_of(row.cells,
                                 [&](auto *cell) { return cell && holds(Severity(*cell)); });
    };
    bool spills = any([](const Severity &cell) { return cell.spilled; });
    failed += row.worst.failed;
    spilling += spills;
    withStack += !spills && any([](const Severity &cell) { return cell.stack && !cell.isUnknown; });
    unknown += any([](const Severity &cell) { return cell.isUnknown; });
    remarked += any([](const Severity &cell) { return cell.remarks; });
  }
  std::string text = fmt::format("{}: {} with spills, {} with only a stack frame",
                                 counted(rows.size(), "kernel"), spilling, withStack);
  for (auto [count, words] : {std::pair(unknown, "with unknown figures"),
                              {remarked, "with remarks"},
                              {failed, "rejected by ptxas"}})
    if (count)
      text += fmt::format(", {} {}", count, words);
  return text;
}

std::string printJson(const Comparison &comparison) {
  auto column = [](const Comparison::Column &each) { return surveyJson(*each.survey); };
  auto cell = [](const Measurement *each) { return each ? kernelJson(*each) : Json(); };
  auto writeRow = [&](size_t i, const report::Sink &sink) {
    const Comparison::Row &row = comparison.rows[i];
    sink(Json(Object{{"name", row.name}, {"cells", Json::arrayOf(row.cells, cell)}}).str());
  };
  std::string text;
  report::LongObject{{{"columns", Json::arrayOf(comparison.columns, column)}},
                     "kernels",
                     comparison.rows.size(),
                     writeRow}
      .writeDocument([&](std::string_view piece) { text += piece; });
  return text;
}

} // namespace warpsmith::spills
