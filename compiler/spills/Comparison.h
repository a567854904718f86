// Kernels against targets and toolkits, worst first, in each of the report's formats.

#pragma once

#include "compiler/spills/Severity.h"

namespace warpsmith::spills {

struct Comparison {
  struct Column {
    /// The target, with the ptxas version when toolkits are compared.
    std::string title;
    const Survey *survey;
  };
  struct Row {
    std::string_view name;
    /// The name as it is shown.
    std::string label;
    Severity worst;
    /// Null where the kernel does not exist for the column.
    std::vector<const Measurement *> cells;
  };

  /// Each survey is a column. Rows are ranked by their worst cell.
  explicit Comparison(std::span<const Survey> surveys);

  std::vector<Column> columns;
  std::vector<Row> rows;
  /// Which warnings are not known.
  std::vector<std::string> warningGaps;
};

/// `12 kernels: 2 with spills, 1 with only a stack frame`
std::string summarise(std::span<const Comparison::Row> rows);

std::string printText(const Comparison &comparison);
std::string printMarkdown(const Comparison &comparison);
std::string printJson(const Comparison &comparison);
/// One page that loads nothing and runs no script.
std::string printHtml(const Comparison &comparison);

} // namespace warpsmith::spills
