// A candidate as the arbiter holds it, and the sizes that it has won.

#pragma once

#include "compiler/arbiter/Buckets.h"

namespace warpsmith::arbiter {

class CustomKernel;

struct Contender {
  const schedules::Schedule *schedule;
  schedules::Candidate candidate;
  /// Why it was rejected; empty while it still competes.
  std::string rejection;
  /// Null unless it was written by hand.
  const CustomKernel *custom = nullptr;
  /// Memoised costs by regime and size, since the choice is made again after each rejection.
  mutable std::map<const schedules::Regime *, std::vector<std::pair<int64_t, double>>> knownCosts;

  bool isRunning() const { return rejection.empty(); }
  /// Whatever the other extents are.
  bool canRun(int64_t size) const { return !candidate.needsRegime && takes(size); }
  bool takes(int64_t size) const {
    return candidate.shortest <= size && size <= candidate.longest &&
           size % candidate.multipleOf == 0;
  }
};

struct Choice {
  const Contender *winner;
  llvm::SmallVector<Sizes> sizes;

  bool operator==(const Choice &) const = default;
};

} // namespace warpsmith::arbiter
