#include "simulator/machine/SharedMemory.h"

#include "simulator/Fault.h"
#include "simulator/machine/Kernel.h"

namespace warpsmith::sim {

static constexpr uint32_t barrierBytes = 8;

SharedMemory::SharedMemory(uint32_t end, Arena &arena)
    : bytes(arena.take<std::byte>(end)), states(arena.take<State>(wordsIn(end))),
      lines(arena.take<unsigned>(wordsIn(end))) {
  std::ranges::fill(bytes, std::byte{poisonByte});
  std::ranges::fill(states, 0);
}

void SharedMemory::beginThreadCopy(uint64_t offset, uint32_t size, unsigned line) {
  check(offset, size, holdsBarrier | readers, "asynchronous write");
  update(offset, size, [](State) { return beingWritten; });
  blame(offset, size, line);
}

std::byte *SharedMemory::endThreadCopy(uint32_t offset, uint32_t size, unsigned line) {
  markUnfenced(offset, size, line);
  return &bytes[offset];
}

void SharedMemory::beginAsyncWrite(uint64_t offset, uint32_t size, unsigned line) {
  check(offset, size, beingWritten, "asynchronous write");
  beginThreadCopy(offset, size, line);
}

std::byte *SharedMemory::endAsyncWrite(uint32_t offset, uint32_t size) {
  update(offset, size, [](State state) { return state & ~beingWritten; });
  return &bytes[offset];
}

void SharedMemory::fenceProxy() {
  if (unfencedBegin < unfencedEnd) {
    uint32_t begin = unfencedBegin / wordBytes * wordBytes;
    update(begin, unfencedEnd - begin, [](State state) { return state & ~unfenced; });
  }
  unfencedBegin = UINT32_MAX;
  unfencedEnd = 0;
}

void SharedMemory::initBarrier(uint64_t offset, uint32_t arrivals, unsigned line) {
  check(offset, barrierBytes, beingWritten | readers, "write");
  barriers.insert_or_assign(offset, MBarrier(offset, arrivals));
  update(offset, barrierBytes, [](State) { return holdsBarrier; });
  blame(offset, barrierBytes, line);
}

void SharedMemory::invalidateBarrier(uint64_t offset) {
  barrier(offset);
  update(offset, barrierBytes, [](State) { return 0; });
}

MBarrier &SharedMemory::barrier(uint64_t offset) {
  check(offset, barrierBytes, 0, "mbarrier access");
  if (!(states[offset / wordBytes] & holdsBarrier))
    undefined("no mbarrier has been initialised at shared {:#x}", offset);
  return barriers.at(offset);
}

void SharedMemory::outOfBounds(uint64_t offset, uint32_t size, const char *access) const {
  fault(CUDA_ERROR_ILLEGAL_ADDRESS,
        "{}-byte {} at shared {:#x} is out of bounds: offset {} of the block's {} bytes", size,
        access, offset, static_cast<int64_t>(offset - firstOffset), bytes.size() - firstOffset);
}

void SharedMemory::conflict(uint32_t offset, State conflicts, const char *access) const {
  uint32_t word = offset / wordBytes;
  while (!(states[word] & conflicts))
    ++word;
  State state = states[word] & conflicts;
  std::string what = fmt::format("{} of shared {:#x} (offset {})", access, word * wordBytes,
                                 word * wordBytes - firstOffset);
  if (state & beingWritten)
    undefined("{} races with the copy issued at PTX line {}, which no wait has completed", what,
              lines[word]);
  if (state & holdsBarrier)
    undefined("{} overlaps the mbarrier initialised at PTX line {}", what, lines[word]);
  if (state & unfenced)
    undefined("{} follows the write at PTX line {} with no fence.proxy.async between them", what,
              lines[word]);
  undefined(
      "{} races with the asynchronous read issued at PTX line {}, which no wait has completed",
      what, lines[word]);
}

} // namespace warpsmith::sim
