#include "compiler/retarget/trace/BlockTrace.h"

#include "simulator/Fault.h"
#include "simulator/machine/Block.h"

#include <utility>

namespace warpsmith::retarget {

[[noreturn]] static void reportRace(uint64_t offset, const char *access, const char *other) {
  sim::undefined("{} of shared memory at offset {} races with another warp's {}: no barrier lies "
                 "between them",
                 access, offset - sim::SharedMemory::firstOffset, other);
}

[[noreturn]] static void reportUnfinishedCopy(uint64_t offset, const char *access) {
  sim::undefined("{} of shared memory at offset {} races with a copy that no wait has completed",
                 access, offset - sim::SharedMemory::firstOffset);
}

uint32_t SharedTags::phaseOf(const sim::Warp &warp) {
  uint32_t phase = 1;
  for (const sim::NamedBarrier &barrier : warp.block.barriers)
    phase += barrier.completions;
  return phase;
}

SharedTags::Cell &SharedTags::at(uint64_t offset) {
  if (offset < sim::SharedMemory::firstOffset || offset / 2 >= cells.size())
    sim::undefined("the address {:#x} is outside the block's {} bytes of shared memory", offset,
                   (cells.size() - 1) * 2 - sim::SharedMemory::firstOffset);
  return cells[offset / 2];
}

void SharedTags::noteReader(Cell &cell, const sim::Warp &warp, uint32_t phase) {
  cell.reader = cell.readIn == phase && cell.reader != warp.index ? severalWarps : warp.index;
  cell.readIn = phase;
}

Tag SharedTags::read(const sim::Warp &warp, uint64_t offset, uint32_t phase) {
  Cell &cell = at(offset);
  if (cell.copiesInFlight)
    reportUnfinishedCopy(offset, "a read");
  if (cell.writtenIn == phase && cell.writer != warp.index)
    reportRace(offset, "a read", "write");
  noteReader(cell, warp, phase);
  return cell.tag;
}

void SharedTags::write(const sim::Warp &warp, uint64_t offset, uint32_t phase, Tag tag,
                       uint16_t bits) {
  Cell &cell = at(offset);
  bool isSameStore = std::exchange(cell.store, stores) == stores;
  // Replicated layouts have several warps write one value. Each relies on it as a reader does.
  if ((cell.writtenIn == phase || cell.copiesInFlight) && tag == cell.tag &&
      (tag || bits == cell.bits))
    return noteReader(cell, warp, phase);
  if (isSameStore)
    sim::undefined("two lanes write different values to shared memory at offset {}",
                   offset - sim::SharedMemory::firstOffset);
  if (cell.copiesInFlight)
    reportUnfinishedCopy(offset, "a write");
  if (cell.writtenIn == phase && cell.writer != warp.index)
    reportRace(offset, "a write", "write");
  if (cell.readIn == phase && cell.reader != warp.index)
    reportRace(offset, "a write", "read");
  cell.tag = tag;
  cell.bits = bits;
  cell.writtenIn = phase;
  cell.writer = warp.index;
}

void SharedTags::beginCopy(const sim::Warp &warp, uint64_t offset, uint32_t phase, Tag tag) {
  // The only plain bits that a copy writes are zeros.
  write(warp, offset, phase, tag, 0);
  if (++at(offset).copiesInFlight == UINT16_MAX)
    reportUnfinishedCopy(offset, "a copy");
}

void SharedTags::finishCopy(const sim::Warp &warp, uint64_t offset, uint32_t phase) {
  Cell &cell = at(offset);
  --cell.copiesInFlight;
  cell.writtenIn = phase;
  cell.writer = warp.index;
}

} // namespace warpsmith::retarget
