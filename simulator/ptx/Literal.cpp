#include "simulator/ptx/Literal.h"

#include <bit>
#include <charconv>

namespace warpsmith::sim::ptx {

using Kind = Operand::Kind;

std::optional<uint64_t> toInteger(std::string_view digits, int base) {
  uint64_t value = 0;
  const char *end = digits.data() + digits.size();
  auto result = std::from_chars(digits.data(), end, value, base);
  return result.ec == std::errc() && result.ptr == end ? std::optional(value) : std::nullopt;
}

std::optional<Operand> toLiteral(std::string_view text) {
  auto literal = [](Kind kind, std::optional<uint64_t> bits) {
    return bits ? std::optional(Operand{.kind = kind, .value = static_cast<int64_t>(*bits)})
                : std::nullopt;
  };
  if (text.ends_with('U'))
    text.remove_suffix(1);
  switch (text.size() > 2 && text[0] == '0' ? text[1] | 0x20 : 0) {
  case 'f':
    return literal(Kind::Float32, toInteger(text.substr(2), 16));
  case 'd':
    return literal(Kind::Float64, toInteger(text.substr(2), 16));
  case 'x':
    return literal(Kind::Integer, toInteger(text.substr(2), 16));
  case 'b':
    return literal(Kind::Integer, toInteger(text.substr(2), 2));
  default:
    break;
  }
  if (text.find_first_of(".e") == text.npos)
    return literal(Kind::Integer, toInteger(text, text.starts_with('0') ? 8 : 10));
  double value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc())
    return std::nullopt;
  return literal(Kind::Float64, std::bit_cast<uint64_t>(value));
}

Operand negate(Operand literal) {
  if (literal.kind == Kind::Integer)
    literal.value = -static_cast<uint64_t>(literal.value);
  else
    literal.value ^= uint64_t{1} << (literal.kind == Kind::Float32 ? 31 : 63);
  return literal;
}

uint64_t literalBits(const Operand &literal, Type type) {
  auto bits = static_cast<uint64_t>(literal.value);
  if (literal.kind == Kind::Float64 && bitsOf(type) == 32)
    return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(bits)));
  if (literal.kind == Kind::Float32 && type == Type::F64)
    return std::bit_cast<uint64_t>(double{std::bit_cast<float>(static_cast<uint32_t>(bits))});
  return bits;
}

} // namespace warpsmith::sim::ptx
