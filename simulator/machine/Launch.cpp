#include "simulator/machine/Launch.h"

#include "simulator/machine/Cluster.h"

#include <mutex>
#include <thread>

namespace warpsmith::sim {

void Launch::run(unsigned threads) const {
  const uint64_t count = ptx::volume(clustersInGrid());
  // Clusters start somewhere in the grid and go up or down from there.
  Random random(seed);
  const uint64_t start = random.below(count);
  const bool descending = random.below(2);

  std::atomic<uint64_t> nextTurn = 0, failedTurn = count;
  std::exception_ptr failure;
  std::mutex failureMutex;
  auto work = [&] {
    Arena arena;
    for (uint64_t turn = nextTurn++; turn < failedTurn; turn = nextTurn++) {
      try {
        arena.reset();
        Cluster(*this, (start + (descending ? count - turn : turn)) % count, arena).run();
      } catch (...) {
        std::lock_guard lock(failureMutex);
        if (turn < failedTurn) {
          failedTurn = turn;
          failure = std::current_exception();
        }
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    while (!kernel.hasGlobalAtomics && helpers.size() + 1 < std::min<uint64_t>(threads, count))
      helpers.emplace_back(work);
    work();
  }
  if (failure)
    std::rethrow_exception(failure);
}

} // namespace warpsmith::sim
