#include "compiler/spills/Markdown.h"

#include "support/TextTable.h"

#include <fmt/ranges.h>

namespace warpsmith::spills {

std::string escapeMarkdown(std::string_view text) {
  std::string escaped;
  for (char c : printable(text)) {
    if (std::string_view("\\`*_[]<>|&~$#!@").find(c) != std::string_view::npos)
      escaped += '\\';
    escaped += c;
  }
  return escaped;
}

static std::string printRow(const std::vector<std::string> &cells) {
  return fmt::format("| {} |\n", fmt::join(cells, " | "));
}

std::string MarkdownReport::str() const {
  // GitHub takes 65,536 characters, and a user may add a few.
  constexpr size_t room = 60000, shownRows = 20, shownNotes = 20, longestNote = 400;
  std::string top = printRow(header) + '|';
  for (size_t i = 0; i < header.size(); ++i)
    top += "---|";
  top += '\n';

  std::string below = '\n' + escapeMarkdown(summary) + '\n' + (notes.empty() ? "" : "\n");
  for (size_t i = 0; i < std::min(notes.size(), shownNotes); ++i)
    below += "- " + escapeMarkdown(fmt::format("{:.{}}", notes[i], longestNote)) + '\n';
  if (notes.size() > shownNotes)
    below += fmt::format("- and {} more\n", notes.size() - shownNotes);

  std::string shown, folded;
  size_t count = 0;
  for (; count < rows.size(); ++count) {
    std::string row = printRow(rows[count]);
    if (2 * top.size() + below.size() + shown.size() + folded.size() + row.size() > room)
      break;
    (count < shownRows ? shown : folded) += row;
  }
  std::string text = (rows.empty() ? "" : top + shown) + below;
  if (!folded.empty())
    text += fmt::format("\n<details><summary>{}</summary>\n\n{}{}\n</details>\n",
                        counted(count - shownRows, "more row"), top, folded);
  if (count < rows.size())
    text += fmt::format("\n{} did not fit here.\n", counted(rows.size() - count, "further row"));
  return text;
}

} // namespace warpsmith::spills
