// What models usually mean by a name, for code that has to make up sizes or inputs.

#pragma once

#include "support/Text.h"

namespace warpsmith {

inline bool isBatchName(std::string_view symbol) { return contains(lowerCase(symbol), "batch"); }
inline bool isMaskName(std::string_view input) { return contains(lowerCase(input), "mask"); }

} // namespace warpsmith
