#include "arch-tables/EmbeddedTable.h"

#include "support/Error.h"
#include "support/Text.h"

namespace warpsmith {

std::string_view TableRow::text(std::string_view column) const {
  if (!cells.contains(column))
    refuse("the table has no column '{}'", column);
  return cells.at(column);
}

int TableRow::number(std::string_view column) const {
  int value = 0;
  for (char c : text(column))
    if (c >= '0' && c <= '9')
      value = value * 10 + (c - '0');
  return value;
}

std::vector<std::string_view> TableRow::list(std::string_view column) const {
  return split(text(column) == "-" ? "" : text(column), ",");
}

std::vector<TableRow> readEmbeddedTable(std::string_view text) {
  std::vector<std::string_view> columns;
  std::vector<TableRow> rows;
  for (std::string_view line : split(text, "\r\n")) {
    if (line.starts_with('#'))
      continue;
    std::vector<std::string_view> cells = split(line, "\t");
    if (columns.empty()) {
      columns = cells;
      continue;
    }
    if (cells.size() != columns.size())
      refuse("expected {} tab-separated cells in '{}'", columns.size(), line);
    TableRow &row = rows.emplace_back();
    for (size_t i = 0; i < columns.size(); ++i)
      row.cells[columns[i]] = cells[i];
  }
  return rows;
}

} // namespace warpsmith
