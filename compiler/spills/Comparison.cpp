#include "compiler/spills/Comparison.h"

#include "compiler/spills/Printing.h"
#include "support/TextTable.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

namespace warpsmith::spills {

using report::Json, report::Object;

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
  std::string text = fmt::format("{}: {} with spills, {} with only a stack frame",
                                 counted(rows.size(), "kernel"), spilling, withStack);
  return failed ? fmt::format("{}, {} rejected by ptxas", text, failed) : text;
}

std::string printJson(const Comparison &comparison) {
  auto column = [](const Comparison::Column &each) { return surveyJson(*each.survey); };
  auto cell = [](const Measurement *each) { return each ? kernelJson(*each) : Json(); };
  auto row = [&](const Comparison::Row &each) {
    return Object{{"name", each.name}, {"cells", Json::arrayOf(each.cells, cell)}};
  };
  return report::printDocument({{"columns", Json::arrayOf(comparison.columns, column)},
                                {"kernels", Json::arrayOf(comparison.rows, row)}});
}

} // namespace warpsmith::spills
