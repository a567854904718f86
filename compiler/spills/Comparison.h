// Kernels against targets and toolkits, worst first, in each of the report's formats.

#pragma once

#include "compiler/spills/Survey.h"

namespace warpsmith::spills {

struct Comparison {
  struct Column {
    /// The target, with the ptxas version when toolkits are compared.
    std::string title;
    const Survey *survey;
  };
  struct Row {
    std::string name;
    /// Null where the kernel does not exist for the column.
    std::vector<const Measurement *> cells;
  };

  /// Each survey is a column. Rows are ranked by their worst cell: rejected by ptxas, then spilled
  /// bytes, stack, remarks and registers.
  explicit Comparison(std::span<const Survey> surveys);

  /// `12 kernels: 2 with spills, 1 with only a stack frame`
  std::string summary() const;

  std::vector<Column> columns;
  std::vector<Row> rows;
};

std::string printText(const Comparison &comparison);
std::string printMarkdown(const Comparison &comparison);
std::string printJson(const Comparison &comparison);
/// One page that loads nothing and runs no script.
std::string printHtml(const Comparison &comparison);

} // namespace warpsmith::spills
