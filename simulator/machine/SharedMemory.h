// A block's shared memory. Beside each word it records which asynchronous operations hold it, and
// every access is checked against that: an access that could race with one is a fault.

#pragma once

#include "simulator/machine/Arena.h"
#include "simulator/machine/MBarrier.h"

#include <algorithm>
#include <map>

namespace warpsmith::sim {

/// Where the byte at `offset` lies under a swizzle that spans 32, 64 or 128 bytes; 16 is none.
/// The 16-byte chunks of a span are permuted by the address bits from 7 up.
constexpr uint32_t swizzle(uint32_t offset, uint32_t span) {
  return offset ^ (offset >> 3 & (span - 16));
}

/// In each call, `line` is the PTX line responsible, to be named if a later access conflicts.
class SharedMemory {
public:
  /// The driver keeps the bytes below this.
  static constexpr uint32_t firstOffset = 1024;

  SharedMemory(uint32_t end, Arena &arena);

  const std::byte *read(uint64_t offset, uint32_t size) const {
    check(offset, size, beingWritten | holdsBarrier, "read");
    return &bytes[offset];
  }
  std::byte *write(uint64_t offset, uint32_t size, unsigned line) {
    check(offset, size, beingWritten | holdsBarrier | readers, "write");
    markUnfenced(offset, size, line);
    return &bytes[offset];
  }

  /// cp.async. Threads may copy to the same place at once, as replicated layouts do.
  void beginThreadCopy(uint64_t offset, uint32_t size, unsigned line);
  std::byte *endThreadCopy(uint32_t offset, uint32_t size, unsigned line);

  /// Bulk copies and wgmma, which go through the async proxy.
  void beginAsyncWrite(uint64_t offset, uint32_t size, unsigned line);
  std::byte *endAsyncWrite(uint32_t offset, uint32_t size);
  const std::byte *beginAsyncRead(uint64_t offset, uint32_t size, unsigned line) {
    check(offset, size, beingWritten | holdsBarrier | unfenced, "asynchronous read");
    update(offset, size, [](State state) { return state + 1; });
    blame(offset, size, line);
    return &bytes[offset];
  }
  void endAsyncRead(uint32_t offset, uint32_t size) {
    update(offset, size, [](State state) { return state - 1; });
  }
  /// Makes the block's ordinary writes so far visible to the async proxy.
  void fenceProxy();

  void initBarrier(uint64_t offset, uint32_t arrivals, unsigned line);
  void invalidateBarrier(uint64_t offset);
  MBarrier &barrier(uint64_t offset);

private:
  using State = uint16_t;
  static constexpr State beingWritten = 0x8000, unfenced = 0x4000, holdsBarrier = 0x2000;
  /// A count of the asynchronous reads in flight.
  static constexpr State readers = 0x1FFF;
  static constexpr uint32_t wordBytes = 4;

  static uint32_t wordsIn(uint32_t size) { return (size + wordBytes - 1) / wordBytes; }

  void check(uint64_t offset, uint32_t size, State conflicts, const char *access) const {
    if (offset < firstOffset || offset > bytes.size() || size > bytes.size() - offset)
      outOfBounds(offset, size, access);
    State seen = 0;
    for (State state : states.subspan(offset / wordBytes, wordsIn(size)))
      seen |= state;
    if (seen & conflicts)
      conflict(offset, conflicts, access);
  }
  template <typename Change>
  void update(uint32_t offset, uint32_t size, Change change) {
    for (State &state : states.subspan(offset / wordBytes, wordsIn(size)))
      state = change(state);
  }
  void blame(uint32_t offset, uint32_t size, unsigned line) {
    std::ranges::fill(lines.subspan(offset / wordBytes, wordsIn(size)), line);
  }
  void markUnfenced(uint32_t offset, uint32_t size, unsigned line) {
    update(offset, size, [](State state) { return (state & ~beingWritten) | unfenced; });
    blame(offset, size, line);
    unfencedBegin = std::min(unfencedBegin, offset);
    unfencedEnd = std::max(unfencedEnd, offset + size);
  }
  [[noreturn]] void outOfBounds(uint64_t offset, uint32_t size, const char *access) const;
  [[noreturn]] void conflict(uint32_t offset, State conflicts, const char *access) const;

  std::span<std::byte> bytes;
  /// For each word.
  std::span<State> states;
  std::span<unsigned> lines;
  uint32_t unfencedBegin = UINT32_MAX, unfencedEnd = 0;
  /// Never erased, since waits and copies point at them.
  std::map<uint32_t, MBarrier> barriers;
};

} // namespace warpsmith::sim
