// Splits the range of a dynamic extent into a few buckets, and chooses a candidate for each.

#pragma once

#include "passes/schedules/Schedule.h"

namespace warpsmith::arbiter {

/// Some values of the bucket extent, within a regime if that is not null.
struct Sizes : schedules::SizeSet {
  const schedules::Regime *regime = nullptr;

  bool operator==(const Sizes &) const = default;
  bool isFollowedBy(const Sizes &next) const {
    return regime == next.regime && multiples == next.multiples && range.hi + 1 == next.range.lo;
  }
};

struct Bucket {
  /// An index into the candidates.
  size_t candidate;
  llvm::SmallVector<Sizes> sizes;
};

/// They partition `range` in each regime. Empty if the candidates cannot cover that.
llvm::SmallVector<Bucket> chooseBuckets(llvm::ArrayRef<const schedules::Candidate *> candidates,
                                        Interval range, const schedules::BucketLimits &limits = {},
                                        llvm::ArrayRef<schedules::Regime> regimes = {});

} // namespace warpsmith::arbiter
