// Columns aligned for a terminal.

#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace warpsmith {

/// `text` with its control characters written as `\x1b`, so that a name cannot drive the terminal.
std::string printable(std::string_view text);

/// The same as one line, indented by `depth` levels.
std::string printableLine(int depth, std::string_view text);

/// "1 kernel", "2 kernels". `suffix` makes the plural.
std::string counted(size_t count, std::string_view noun, std::string_view suffix = "s");

class TextTable {
public:
  using Row = std::vector<std::string>;

  /// One letter a column: `l` aligns it left and `r` right. Further columns align left.
  explicit TextTable(std::string alignment = "") : alignment(std::move(alignment)) {}

  /// A first cell that is very wide gets a line to itself.
  void add(Row row);
  std::string str(std::string_view indent = "") const;

private:
  std::string alignment;
  std::vector<Row> rows;
};

} // namespace warpsmith
