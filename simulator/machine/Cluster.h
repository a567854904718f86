// The blocks that run together, and the scheduler that interleaves their warps.
//
// Warps run in a seeded order, each as far as it can. Only when none can run does one asynchronous
// operation complete, so each takes effect as late as the kernel's own waits allow.

#pragma once

#include "simulator/machine/Block.h"

namespace warpsmith::sim {

/// SplitMix64: unlike the standard distributions, it gives the same numbers on every host.
class Random {
public:
  explicit Random(uint64_t seed) : state(seed) {}

  uint64_t below(uint64_t bound) {
    uint64_t bits = state += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return (bits ^ bits >> 31) % bound;
  }

private:
  uint64_t state;
};

class Cluster {
public:
  /// An asynchronous operation that signals an mbarrier.
  struct Delivery {
    Block *destination;
    const MBarrier *barrier;
    unsigned line;
    std::function<void()> complete;
    const char *what = "copy";
  };

  Cluster(const Launch &launch, uint64_t index, Arena &arena);
  Cluster(const Cluster &) = delete;

  /// Until every warp has exited.
  void run();

  /// Something happened that may let a spinning or polling warp go on.
  void noteProgress() { idlePolls = idleIterations = 0; }
  /// Counts backward branches, and faults on a loop that looks endless.
  void noteIterations(uint32_t count);

  const Launch &launch;
  const Extent position;
  std::vector<std::unique_ptr<Block>> blocks;
  std::vector<Warp *> warps;
  std::vector<Delivery> deliveries;
  bool hasAwaitedEarlierGrids = false;
  uint64_t tensorMemoryClock = 0;

private:
  // Each returns whether it did anything, and is tried only if those before it did not.
  bool runReadyWarps();
  bool completeOneOperation();
  bool retryPolls();

  void deliver(size_t index);
  [[noreturn]] void reportDeadlock() const;

  Random random;
  std::vector<Warp *> candidates;
  uint32_t idlePolls = 0, idleIterations = 0;
  double loopingSince = INFINITY;
};

} // namespace warpsmith::sim
