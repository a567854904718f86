#include "simulator/machine/MBarrier.h"

#include "simulator/Fault.h"

#include <cstdlib>

namespace warpsmith::sim {

static constexpr int64_t maxCount = (1 << 20) - 1;

MBarrier::MBarrier(uint32_t offset, uint32_t arrivals)
    : offset(offset), expectedArrivals(arrivals), pendingArrivals(arrivals) {
  if (arrivals == 0 || arrivals > maxCount)
    undefined("an mbarrier expects 1 to {} arrivals, not {}", maxCount, arrivals);
}

void MBarrier::arrive(uint32_t count) {
  if (count > pendingArrivals)
    undefined("too many arrivals on the {}", describe());
  pendingArrivals -= count;
  completeIfDone();
}

void MBarrier::addPendingBytes(int64_t bytes) {
  pendingBytes += bytes;
  if (std::abs(pendingBytes) > maxCount)
    undefined("the transaction count overflows on the {}", describe());
  completeIfDone();
}

void MBarrier::completeIfDone() {
  if (pendingArrivals == 0 && pendingBytes == 0) {
    ++phases;
    pendingArrivals = expectedArrivals;
  }
}

std::string MBarrier::describe() const {
  return fmt::format("mbarrier at shared {:#x} (phase {}: {} of {} arrivals and {} bytes pending)",
                     offset, phases, pendingArrivals, expectedArrivals, pendingBytes);
}

} // namespace warpsmith::sim
