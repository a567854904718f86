#include "simulator/ptx/Lexer.h"

#include "simulator/Fault.h"

#include <algorithm>

namespace warpsmith::sim::ptx {

static bool isWordCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || isDigit(c) || c == '_' || c == '$' ||
         c == '%' || c == '.';
}

void Lexer::advance(size_t count) {
  std::string_view skipped = rest.substr(0, count);
  currentLine += std::ranges::count(skipped, '\n');
  rest.remove_prefix(skipped.size());
}

void Lexer::skipBlanks() {
  while (true) {
    advance(rest.find_first_not_of(" \t\r\n"));
    if (rest.starts_with("//")) {
      advance(rest.find('\n'));
    } else if (rest.starts_with("/*")) {
      advance(rest.find("*/", 2));
      advance(2);
    } else {
      return;
    }
  }
}

size_t Lexer::tokenLength() const {
  if (rest.starts_with('"'))
    return std::min(rest.find('"', 1), rest.size()) + 1;
  size_t length = 0;
  while (length < rest.size()) {
    bool isExponentSign = length > 1 && isDigit(rest[0]) && rest[length - 1] == 'e' &&
                          (rest[length] == '-' || rest[length] == '+') && rest[1] != 'x';
    if (isWordCharacter(rest[length]) || isExponentSign)
      ++length;
    else if (rest.substr(length, 2) == "::")
      length += 2;
    else
      break;
  }
  return std::max<size_t>(length, 1);
}

std::string_view Lexer::next() {
  std::string_view previous = token;
  skipBlanks();
  token = rest.substr(0, tokenLength());
  rest.remove_prefix(token.size());
  return previous;
}

bool Lexer::accept(std::string_view expected) {
  if (token != expected)
    return false;
  next();
  return true;
}

void Lexer::expect(std::string_view expected) {
  if (!accept(expected))
    fail(fmt::format("'{}'", expected));
}

void Lexer::skipLine() {
  advance(rest.find('\n'));
  next();
}

void Lexer::fail(std::string_view expected) const {
  fault(CUDA_ERROR_INVALID_PTX, "PTX line {}: expected {}, {}", currentLine, expected,
        token.empty() ? "but the text ends" : fmt::format("found '{}'", token));
}

} // namespace warpsmith::sim::ptx
