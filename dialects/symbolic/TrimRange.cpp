#include "dialects/symbolic/TrimRange.h"

#include <algorithm>
#include <ranges>

namespace warpsmith {

Interval trimRange(Ranges ranges, llvm::StringRef symbol, const Dim &nonNegative) {
  Interval range = ranges.getSymbol(symbol);
  auto isPossible = [&](Interval part) {
    ranges.setSymbol(symbol, part);
    return ranges.bounds(nonNegative).hi >= 0;
  };
  if (isPossible({range.lo, range.lo}) && isPossible({range.hi, range.hi}))
    return range;
  auto values = std::views::iota(range.lo, range.hi + 1);
  int64_t first = *std::ranges::partition_point(
      values, [&](int64_t value) { return !isPossible({range.lo, value}); });
  int64_t end = *std::ranges::partition_point(
      values, [&](int64_t value) { return isPossible({value, range.hi}); });
  return {first, end - 1};
}

} // namespace warpsmith
