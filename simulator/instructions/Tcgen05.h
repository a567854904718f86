// What the tcgen05 instructions share. Each works on a group of one block, or on a pair: two blocks
// of a cluster whose ranks differ in the last bit.

#pragma once

#include "simulator/decode/Decoder.h"
#include "simulator/machine/Block.h"

namespace warpsmith::sim {

/// The `size` blocks of the group that `block` is in, by rank. All must still be running.
std::vector<Block *> groupOf(Block &block, unsigned size);

/// Tells a thread from the others of its pair.
inline uint32_t threadInPair(const Warp &warp, int lane) {
  return warp.block.rank % 2 * Target::maxThreadsPerBlock + warp.index * warpSize + lane;
}

/// `width` columns of every lane. `address`, which belongs to `what`, must be in lane 0.
std::vector<TensorMemory::Strip> allLanesOf(uint32_t address, uint32_t width, const char *what);

Address takeTensorAddress(Decoder &d, size_t index);

void decodeTcgen05Mma(Decoder &d, unsigned groupSize);

} // namespace warpsmith::sim
