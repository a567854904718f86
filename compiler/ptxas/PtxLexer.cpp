#include "compiler/ptxas/PtxLexer.h"

#include "support/Text.h"

namespace warpsmith::ptxas {

static bool startsIdentifier(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' || c == '%';
}

static bool continuesWord(char c) {
  return startsIdentifier(c) || (c >= '0' && c <= '9') || c == '.';
}

bool isIdentifier(std::string_view token) { return startsIdentifier(token.front()); }

/// The length of `text` up to and including the first `marker` at or after `from`.
static size_t through(std::string_view text, std::string_view marker, size_t from = 0) {
  size_t at = text.find(marker, from);
  return at == text.npos ? text.size() : at + marker.size();
}

static size_t tokenLength(std::string_view text) {
  if (text.front() == '"')
    return through(text, "\"", 1);
  size_t length = 0;
  while (length < text.size()) {
    if (continuesWord(text[length]))
      ++length;
    else if (text.substr(length).starts_with("::"))
      length += 2;
    else
      break;
  }
  return std::max<size_t>(length, 1);
}

std::vector<std::string_view> lexPtx(std::string_view text) {
  std::vector<std::string_view> tokens;
  while (!text.empty()) {
    size_t length = 1;
    if (text.starts_with("//")) {
      length = through(text, "\n");
    } else if (text.starts_with("/*")) {
      length = through(text, "*/", 2);
    } else if (static_cast<unsigned char>(text.front()) > ' ') {
      std::string_view token = text.substr(0, tokenLength(text));
      length = token.size();
      if (token == ".loc" || token == ".file")
        length = through(text, "\n");
      else if (token == ".section")
        length = through(text, "}");
      else
        tokens.push_back(token);
    }
    text.remove_prefix(length);
  }
  return tokens;
}

} // namespace warpsmith::ptxas
