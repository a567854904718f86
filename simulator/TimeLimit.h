// Bounds the launches of a caller that runs kernels which it does not trust to end.

#pragma once

#include <cmath>
#include <utility>

namespace warpsmith::sim {

/// While it lives, a launch from this thread faults once one of its clusters has looped for that
/// many seconds. They are CPU time, so a busy host fails no kernel.
class TimeLimit {
public:
  explicit TimeLimit(double seconds) : outer(std::exchange(limit, seconds)) {}
  TimeLimit(const TimeLimit &) = delete;
  ~TimeLimit() { limit = outer; }

  static double current() { return limit; }

private:
  static inline thread_local double limit = INFINITY;
  double outer;
};

} // namespace warpsmith::sim
