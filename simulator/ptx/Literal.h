// PTX's numbers: `12`, `0x0C`, `014`, `0b1100`, `1.5e3`, and a float's bits after `0f` or `0d`.

#pragma once

#include "simulator/ptx/Syntax.h"

namespace warpsmith::sim::ptx {

std::optional<uint64_t> toInteger(std::string_view digits, int base);

/// `text` has no sign.
std::optional<Operand> toLiteral(std::string_view text);
Operand negate(Operand literal);

/// The bits of a literal as a value of `type`.
uint64_t literalBits(const Operand &literal, Type type);

} // namespace warpsmith::sim::ptx
