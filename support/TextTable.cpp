#include "support/TextTable.h"

#include <fmt/format.h>

#include <algorithm>

namespace warpsmith {

std::string printable(std::string_view text) {
  std::string result;
  for (unsigned char c : text)
    result += c < ' ' || c == 0x7f ? fmt::format("\\x{:02x}", c) : std::string(1, c);
  return result;
}

/// Counts characters, not the bytes of their UTF-8.
static size_t width(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
}

std::string printableLine(int depth, std::string_view text) {
  return fmt::format("{:{}}{}\n", "", 2 * depth, printable(text));
}

std::string counted(size_t count, std::string_view noun, std::string_view suffix) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : suffix);
}

void TextTable::add(Row row) {
  for (std::string &cell : row)
    cell = printable(cell);
  rows.push_back(std::move(row));
}

/// The name of a C++ template instance can be wider than the screen.
static bool needsOwnLine(const TextTable::Row &row, size_t column) {
  constexpr size_t widestName = 72;
  return column == 0 && width(row[0]) > widestName;
}

std::string TextTable::str(std::string_view indent) const {
  std::vector<size_t> widths;
  for (const Row &row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i)
      if (!needsOwnLine(row, i))
        widths[i] = std::max(widths[i], width(row[i]));
  }
  std::string text;
  for (const Row &row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      if (needsOwnLine(row, i)) {
        text += line + row[i] + '\n';
        line.append(widths[i] + 2, ' ');
        continue;
      }
      std::string padding(widths[i] - width(row[i]), ' ');
      bool right = i < alignment.size() && alignment[i] == 'r';
      line += (right ? padding + row[i] : row[i] + padding) + "  ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

} // namespace warpsmith
