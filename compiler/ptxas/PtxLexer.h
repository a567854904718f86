// Splits PTX into tokens, leaving out comments and debug information.

#pragma once

#include <string_view>
#include <vector>

namespace warpsmith::ptxas {

/// A token is a string literal, one punctuation mark, or a word. Words keep their dots and double
/// colons, so `ld.shared::cta.u32` and `%tid.x` are one token each. Never fails: judging the text
/// is left to ptxas.
std::vector<std::string_view> lexPtx(std::string_view text);

/// Whether `token` can name a register, label, variable or function.
bool isIdentifier(std::string_view token);

} // namespace warpsmith::ptxas
