// One launch of a kernel, already checked against the card's limits, and the loop over its grid.

#pragma once

#include "simulator/TimeLimit.h"
#include "simulator/machine/GlobalMemory.h"
#include "simulator/machine/Kernel.h"

namespace warpsmith::sim {

using ptx::Extent;

/// The coordinates of the `index`th point of `extent`, x fastest.
inline Extent unflatten(uint64_t index, const Extent &extent) {
  return {static_cast<uint32_t>(index % extent[0]),
          static_cast<uint32_t>(index / extent[0] % extent[1]),
          static_cast<uint32_t>(index / extent[0] / extent[1])};
}

struct Launch {
  const Kernel &kernel;
  GlobalMemory &memory;
  Extent grid, block, cluster;
  uint32_t dynamicSharedBytes = 0;
  uint32_t registersPerThread = 0;
  std::vector<std::byte> parameters;
  uint32_t smCount = 1;
  uint64_t seed = 0;
  double mostSeconds = TimeLimit::current();
  /// Launches are numbered from 1. Those from `chainStart` on may still be running until this one
  /// executes griddepcontrol.wait.
  uint64_t number = 1, chainStart = 1;

  Extent clustersInGrid() const {
    return {grid[0] / cluster[0], grid[1] / cluster[1], grid[2] / cluster[2]};
  }

  /// Runs every cluster, on up to `threads` host threads. Of several faults, the one reported
  /// depends only on the seed.
  void run(unsigned threads) const;
};

} // namespace warpsmith::sim
