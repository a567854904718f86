// Where the tuner's time goes.

#pragma once

#include "llvm/ADT/ScopeExit.h"

#include <atomic>
#include <chrono>

namespace warpsmith::tuning {

/// A total of seconds, to which several threads may add.
class Stopwatch {
public:
  /// Counts until the result is destroyed.
  [[nodiscard]] auto run() {
    return llvm::scope_exit([this, start = Clock::now()] {
      total += std::chrono::duration<double>(Clock::now() - start).count();
    });
  }
  double seconds() const { return total; }

private:
  using Clock = std::chrono::steady_clock;
  std::atomic<double> total = 0;
};

/// The thread that has the device is always in one of these phases.
struct Effort {
  Stopwatch planning, compiling, oracle, checking, timing;
};

} // namespace warpsmith::tuning
