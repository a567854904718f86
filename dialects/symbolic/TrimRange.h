// What an inequality leaves of a symbol's range.

#pragma once

#include "dialects/symbolic/Ranges.h"

namespace warpsmith {

/// The bounded range of `symbol`, without the values at either end for which `nonNegative` is
/// surely negative. If none is left, the low end is above the high one.
Interval trimRange(Ranges ranges, llvm::StringRef symbol, const Dim &nonNegative);

} // namespace warpsmith
