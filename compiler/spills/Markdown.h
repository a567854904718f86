// Markdown that fits a pull request's comment.

#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace warpsmith::spills {

/// `text` as it must be written to stay text, in a table's cell too.
std::string escapeMarkdown(std::string_view text);

struct MarkdownReport {
  /// The first rows are shown, and further ones are folded away. What does not fit in GitHub's
  /// limit for a comment is left off and counted.
  std::string str() const;

  /// Their cells are Markdown already.
  std::vector<std::string> header;
  std::vector<std::vector<std::string>> rows;
  /// Plain text, for below the table.
  std::string summary;
  std::vector<std::string> notes;
};

} // namespace warpsmith::spills
