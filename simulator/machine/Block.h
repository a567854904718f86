// A thread block: its warps, shared memory and named barriers, and how it sees memory.

#pragma once

#include "simulator/machine/Launch.h"
#include "simulator/machine/TensorMemory.h"
#include "simulator/machine/Warp.h"

namespace warpsmith::sim {

class Cluster;

/// A `.shared::cluster` address holds the block's rank plus one from this bit up. Zero there, as in
/// every `.shared::cta` address, means the executing block.
constexpr int sharedRankShift = 24;

struct NamedBarrier {
  uint32_t arrived = 0;
  /// Empty for all the block's live threads.
  std::optional<uint32_t> expected;
  uint64_t completions = 0;
  /// bar.red's counts: for the threads that have arrived, and for the last completed barrier.
  struct Votes {
    uint32_t yes = 0, no = 0;
  } votes, outcome;
};

class Block {
public:
  static constexpr unsigned namedBarrierCount = 16;

  Block(Cluster &cluster, unsigned rank, Extent position, Arena &arena);
  Block(const Block &) = delete;

  struct SharedLocation {
    Block &block;
    uint64_t offset;
  };
  /// Faults unless `address` is in the shared memory of a running block that `space` can reach.
  SharedLocation locateShared(Space space, uint64_t address) {
    if (space != Space::Generic && address >> sharedRankShift == 0)
      return {*this, address};
    return locateRemote(space, address);
  }
  /// The block of this cluster with that rank, which must still be running.
  Block &peer(uint32_t peerRank);
  /// Faults if the range is in no allocation, or an earlier launch may still be using it.
  Allocation &findGlobal(uint64_t address, uint64_t size, Access access);

  void arrive(unsigned barrier, std::optional<uint32_t> threads, NamedBarrier::Votes votes);
  uint32_t expectedAt(const NamedBarrier &barrier) const {
    return barrier.expected.value_or(liveWarps * warpSize);
  }
  void warpExited();
  bool hasExited() const { return liveWarps == 0; }
  std::string describe() const;

  Cluster &cluster;
  const Launch &launch;
  const unsigned rank;
  const Extent position;
  SharedMemory shared;
  TensorMemory tensorMemory;
  std::vector<Warp> warps;
  std::array<NamedBarrier, namedBarrierCount> barriers;
  /// Registers for each lane of a warp that setmaxnreg has returned and none has claimed.
  int spareRegisters = 0;

private:
  SharedLocation locateRemote(Space space, uint64_t address);
  void completeIfFull(NamedBarrier &barrier);
  void finishTransfers();

  unsigned liveWarps;
};

} // namespace warpsmith::sim
