#include "compiler/spills/DisplayNames.h"

#include "support/Text.h"

#include "llvm/Support/xxhash.h"

namespace warpsmith::spills {

constexpr size_t widest = 72, hashDigits = 6;
constexpr std::string_view ellipsis = "...";

static bool isWordCharacter(unsigned char c) { return std::isalnum(c) || c == '_'; }

/// `a::k<b::T<c::U>::V>` gives `k<T<U>::V>`.
static std::string withoutNamespaces(std::string_view name) {
  std::string result;
  for (size_t end; (end = name.find("::")) != name.npos; name.remove_prefix(end + 2)) {
    size_t start = end;
    // The function around a lambda is all that tells which one it is.
    while (start > 0 && isWordCharacter(name[start - 1]) &&
           !name.substr(end).starts_with("::lambda"))
      --start;
    result += name.substr(0, start < end ? start : end + 2);
  }
  return result.append(name);
}

/// `name` with `...` for what lies more than `deepest` levels inside angle brackets.
static std::string toDepth(std::string_view name, int deepest) {
  std::string result;
  for (int depth = 0; char c : name) {
    depth -= c == '>';
    if (depth <= deepest)
      result += c;
    if (c == '<' && ++depth == deepest + 1)
      result += ellipsis;
  }
  return result;
}

std::string shortened(std::string_view name) {
  if (name.size() <= widest)
    return std::string(name);
  constexpr size_t room = widest - hashDigits - 1, tail = 20;
  std::string text = withoutNamespaces(name);
  if (text.size() > room)
    text = toDepth(text, 2);
  if (text.size() > room) {
    // Do not cut a character of UTF-8 in two.
    auto boundary = [&](size_t at) {
      while (at < text.size() && (text[at] & 0xc0) == 0x80)
        ++at;
      return at;
    };
    size_t head = boundary(room - tail - ellipsis.size());
    text.replace(head, boundary(text.size() - tail) - head, ellipsis);
  }
  return fmt::format("{}@{:0{}x}", text, llvm::xxh3_64bits(name) >> (64 - 4 * hashDigits),
                     hashDigits);
}

static bool occursIn(std::string_view pattern, std::string_view text) {
  for (std::string_view part : split(pattern, "*")) {
    size_t at = text.find(part);
    if (at == text.npos)
      return false;
    text.remove_prefix(at + part.size());
  }
  return true;
}

bool KernelFilter::matches(std::string_view name, std::string_view symbol) const {
  return patterns.empty() || std::ranges::any_of(patterns, [&](std::string_view pattern) {
           return occursIn(pattern, name) || occursIn(pattern, symbol) ||
                  occursIn(pattern, shortened(name));
         });
}

} // namespace warpsmith::spills
