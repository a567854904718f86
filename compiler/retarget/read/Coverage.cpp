#include "compiler/retarget/read/Coverage.h"

#include "support/Error.h"

#include <algorithm>

namespace warpsmith::retarget {

void Positions::finish() {
  auto sorted = at;
  std::ranges::sort(sorted);
  auto *begin = std::ranges::upper_bound(sorted, zero);
  auto isGap = [](int32_t a, int32_t b) { return b != a + 1; };
  if (sorted.front() != astray && begin != sorted.end() &&
      std::adjacent_find(begin, sorted.end(), isGap) == sorted.end())
    run = {*begin, sorted.back()};
}

void Coverage::add(Range range) {
  if (int twice = seen.find_first_in(range.first, range.last + 1); twice >= 0)
    refuse("a sum has {} {} twice", what, twice);
  seen.set(range.first, range.last + 1);
}

void Coverage::addProducts(const Positions &a, const Positions &b) {
  if (a.run && a.at == b.at)
    return add(*a.run);
  for (int index = 0; index < Vector::length; ++index) {
    int32_t left = a.at[index], right = b.at[index];
    if (left == Positions::zero || right == Positions::zero)
      continue;
    if (left == Positions::astray || right == Positions::astray)
      refuse("a factor of an mma is not one row or column of a tensor");
    if (left != right)
      refuse("an mma multiplies {0} {1} of one factor by {0} {2} of the other", what, left, right);
    add({left, left});
  }
}

void Coverage::require(Range range) const {
  if (int missing = seen.find_first_unset_in(range.first, range.last + 1); missing >= 0)
    refuse("a sum lacks {} {}", what, missing);
  if (!range.contains({seen.find_first(), seen.find_last()}))
    refuse("a sum reaches beyond {0} {1} to {0} {2}", what, range.first, range.last);
}

} // namespace warpsmith::retarget
