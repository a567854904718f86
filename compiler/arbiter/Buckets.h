// Splits the range of a dynamic extent into a few buckets, and chooses a candidate for each.

#pragma once

#include "passes/schedules/Schedule.h"

namespace warpsmith::arbiter {

/// Some values of the bucket extent.
struct Sizes {
  Interval range;
  /// If above 1, the set has only the multiples of this, or only the non-multiples.
  int64_t divisor = 1;
  bool multiples = true;

  bool operator==(const Sizes &) const = default;
  /// Whether `size` passes the divisibility test, whatever the range.
  bool isOfSameSort(int64_t size) const { return multiples == (size % divisor == 0); }
};

struct Bucket {
  /// An index into the candidates.
  size_t candidate;
  llvm::SmallVector<Sizes> sizes;
};

/// Rows get more, as their lengths span more octaves and their kernels compile quickly.
constexpr size_t maxBuckets = 12, maxRowBuckets = 20;

/// At most that many, which partition `range`. Empty if the candidates cannot cover it.
llvm::SmallVector<Bucket> chooseBuckets(llvm::ArrayRef<const schedules::Candidate *> candidates,
                                        Interval range);

} // namespace warpsmith::arbiter
