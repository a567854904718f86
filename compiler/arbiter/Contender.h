// A candidate as the arbiter holds it, and the sizes that it has won.

#pragma once

#include "compiler/arbiter/Buckets.h"

namespace warpsmith::arbiter {

class CustomKernel;

struct Contender {
  const schedules::Schedule *schedule;
  schedules::Candidate candidate;
  /// Why it is out of the running; empty while it is in.
  std::string rejection;
  /// Null unless it was written by hand.
  const CustomKernel *custom = nullptr;
  /// Its cost at the sizes that choosing has asked for, as each rejection makes it ask again.
  mutable std::vector<std::pair<int64_t, double>> knownCosts;

  bool isRunning() const { return rejection.empty(); }
  bool canRun(int64_t size) const {
    return size <= candidate.longest && size % candidate.multipleOf == 0;
  }
};

struct Choice {
  const Contender *winner;
  llvm::SmallVector<Sizes> sizes;

  bool operator==(const Choice &) const = default;
};

} // namespace warpsmith::arbiter
