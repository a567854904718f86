#include "arch-tables/EmbeddedTable.h"

#include <algorithm>

namespace warpsmith {

static std::vector<std::string_view> fields(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> result;
  while (!text.empty()) {
    size_t end = std::min(text.find_first_of(separators), text.size());
    if (end > 0)
      result.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return result;
}

int TableRow::number(std::string_view column) const {
  int value = 0;
  for (char c : text(column))
    if (c >= '0' && c <= '9')
      value = value * 10 + (c - '0');
  return value;
}

std::vector<std::string_view> TableRow::list(std::string_view column) const {
  return fields(text(column) == "-" ? "" : text(column), ",");
}

std::vector<TableRow> readEmbeddedTable(std::string_view text) {
  std::vector<std::string_view> columns;
  std::vector<TableRow> rows;
  for (std::string_view line : fields(text, "\r\n")) {
    if (line.starts_with('#'))
      continue;
    std::vector<std::string_view> cells = fields(line, "\t");
    if (columns.empty()) {
      columns = cells;
      continue;
    }
    TableRow &row = rows.emplace_back();
    for (size_t i = 0; i < columns.size(); ++i)
      row.cells[columns[i]] = cells.at(i);
  }
  return rows;
}

} // namespace warpsmith
