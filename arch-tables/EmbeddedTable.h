// Reads the tab-separated tables that are compiled into this library.

#pragma once

#include <map>
#include <string_view>
#include <vector>

namespace warpsmith {

/// One line of a table, by column name. The views point into the table's text.
struct TableRow {
  std::map<std::string_view, std::string_view> cells;

  /// Refuses a column that the table lacks.
  std::string_view text(std::string_view column) const;
  /// The cell's digits as one number, so `8.6` reads as 86.
  int number(std::string_view column) const;
  /// A comma-separated cell, where `-` is the empty list.
  std::vector<std::string_view> list(std::string_view column) const;
};

/// The first line that is not a `#` comment names the columns.
std::vector<TableRow> readEmbeddedTable(std::string_view text);

} // namespace warpsmith
