#include "support/Html.h"

#include "support/TextTable.h"

#include <fmt/format.h>

namespace warpsmith {

std::string escapeHtml(std::string_view text) {
  std::string escaped;
  for (char c : text) {
    if (c == '&' || c == '<' || c == '>' || c == '"' || c == '\'')
      escaped += fmt::format("&#{};", static_cast<int>(c));
    else
      escaped += c == '\n' ? "\n" : printable({&c, 1});
  }
  return escaped;
}

} // namespace warpsmith
