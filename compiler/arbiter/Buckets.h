// Chooses the few kernels that serve all the values of a dynamic extent, and which serves which.

#pragma once

#include "passes/schedules/Schedule.h"

namespace warpsmith::arbiter {

/// Some values of the bucket extent.
struct Sizes {
  Interval range;
  /// Above 1, only the multiples of this, or only the others.
  int64_t divisor = 1;
  bool multiples = true;

  bool operator==(const Sizes &) const = default;
  /// Whether `size` would be among them, if the range reached it.
  bool isOfSameSort(int64_t size) const { return multiples == (size % divisor == 0); }
};

struct Bucket {
  /// Into the candidates given.
  size_t candidate;
  llvm::SmallVector<Sizes> sizes;
};

constexpr size_t maxBuckets = 12;

/// At most `maxBuckets`, which share out all of `range`. None if the candidates cannot cover it.
llvm::SmallVector<Bucket> chooseBuckets(llvm::ArrayRef<const schedules::Candidate *> candidates,
                                        Interval range);

} // namespace warpsmith::arbiter
