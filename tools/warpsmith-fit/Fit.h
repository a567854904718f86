// Moves the constants so that the cost models pick what was measured to be fastest.

#pragma once

#include "passes/schedules/Schedule.h"
#include "tools/warpsmith-fit/CostTable.h"

namespace warpsmith::fit {

struct Timing {
  const schedules::Candidate *candidate;
  double seconds;
};

/// The timings of one op at one size, the fastest first.
struct Race {
  std::string name;
  int64_t size;
  std::vector<Timing> timings;

  /// The one that the cost model prefers.
  const Timing &pick() const;
  /// The time of the pick over that of the fastest.
  double loss() const { return pick().seconds / timings.front().seconds; }
};

/// `restraint` is the penalty for moving a constant: the higher, the less a few races change it.
void improve(llvm::MutableArrayRef<Constant> constants, llvm::ArrayRef<Race> races,
             double restraint);

} // namespace warpsmith::fit
