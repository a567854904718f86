// Turns the addresses of one instruction into host pointers, checking each on the way.

#pragma once

#include "simulator/decode/Decoder.h"
#include "simulator/machine/Block.h"

namespace warpsmith::sim {

[[noreturn]] void misaligned(uint64_t address, uint32_t alignment);

inline void checkAlignment(uint64_t address, uint32_t alignment) {
  if (address & (alignment - 1))
    misaligned(address, alignment);
}

inline Block::SharedLocation locateShared(Warp &warp, const Address &address, int lane,
                                          uint32_t alignment) {
  uint64_t at = address.at(warp, lane);
  checkAlignment(at, alignment);
  return warp.block.locateShared(address.space, at);
}

inline MBarrier &locateBarrier(Warp &warp, const Address &address, int lane) {
  auto [block, offset] = locateShared(warp, address, lane, 8);
  return block.shared.barrier(offset);
}

class Accessor {
public:
  Accessor(Warp &warp, Access access) : warp(warp), access(access) {}

  /// `size` bytes that are aligned to `size`.
  [[gnu::always_inline]] std::byte *aligned(const Address &address, int lane, uint32_t size) {
    uint64_t at = address.at(warp, lane);
    checkAlignment(at, size);
    if (address.space == Space::Global)
      return global(at, size);
    if (address.space == Space::Shared)
      return shared(address.space, at, size);
    return anywhere(address.space, at, lane, size);
  }

  std::byte *global(uint64_t address, uint64_t size) {
    if (!allocation || !allocation->contains(address, size))
      allocation = &warp.block.findGlobal(address, size, access);
    return allocation->at(address);
  }

  std::byte *anywhere(Space space, uint64_t address, int lane, uint32_t size);

  bool isInHostMemory() const { return allocation && allocation->isHostMemory; }

private:
  [[gnu::always_inline]] std::byte *shared(Space space, uint64_t address, uint32_t size) {
    auto [block, offset] = warp.block.locateShared(space, address);
    return access == Access::Write ? block.shared.write(offset, size, warp.line())
                                   : const_cast<std::byte *>(block.shared.read(offset, size));
  }

  Warp &warp;
  const Access access;
  /// The lanes of a warp mostly stay within one.
  Allocation *allocation = nullptr;
};

} // namespace warpsmith::sim
