// An mbarrier: a phase completes when no arrival and no byte of a transaction is outstanding.

#pragma once

#include <cstdint>
#include <string>

namespace warpsmith::sim {

class MBarrier {
public:
  MBarrier(uint32_t offset, uint32_t arrivals);

  uint64_t completedPhases() const { return phases; }
  /// Whether the phase before the current one had this parity.
  bool hasCompleted(uint32_t parity) const { return (phases & 1) != (parity & 1); }

  void arrive(uint32_t count);
  /// Lets the current phase wait for one more arrival.
  void expectArrival() { ++pendingArrivals; }
  void expectBytes(uint32_t bytes) { addPendingBytes(bytes); }
  void completeBytes(uint32_t bytes) { addPendingBytes(-int64_t{bytes}); }

  std::string describe() const;

private:
  void addPendingBytes(int64_t bytes);
  void completeIfDone();

  uint32_t offset, expectedArrivals, pendingArrivals;
  int64_t pendingBytes = 0;
  uint64_t phases = 0;
};

} // namespace warpsmith::sim
