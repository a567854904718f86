// Splits PTX into words and punctuation. Dots and `::` belong to words, as in `ld.shared::cta.b32`.

#pragma once

#include <string_view>

namespace warpsmith::sim::ptx {

inline bool isDigit(char c) { return c >= '0' && c <= '9'; }

class Lexer {
public:
  explicit Lexer(std::string_view source) : rest(source) { next(); }

  /// Empty at the end of the source.
  std::string_view peek() const { return token; }
  unsigned line() const { return currentLine; }
  std::string_view next();
  bool accept(std::string_view expected);
  void expect(std::string_view expected);
  /// Drops the current token and the rest of its line.
  void skipLine();
  [[noreturn]] void fail(std::string_view expected) const;

private:
  void skipBlanks();
  void advance(size_t count);
  size_t tokenLength() const;

  std::string_view rest, token;
  unsigned currentLine = 1;
};

} // namespace warpsmith::sim::ptx
