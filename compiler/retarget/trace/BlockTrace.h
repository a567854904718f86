// The state that the trace keeps beside the simulator's while one block runs: a tag for every 16
// bits of its registers and memory, and what it has stored.

#pragma once

#include "compiler/description/Invocation.h"
#include "compiler/retarget/trace/Tape.h"
#include "compiler/retarget/trace/Value.h"
#include "simulator/machine/Warp.h"

#include "llvm/ADT/SmallVector.h"

namespace warpsmith::retarget {

using description::Invocation;
using description::Role;
using description::Tensor;

struct RegisterTags {
  /// The lanes that hold any data. The tags of the others are stale.
  sim::Mask dataLanes = sim::allLanes;
  /// The lanes whose bits derive from the block's index.
  sim::Mask varyingLanes = 0;
  std::array<sim::Lanes<Tag>, Value::mostHalves> halves;
};

struct WarpTags {
  std::vector<RegisterTags> registers;
  /// Each lane's local memory in turn.
  std::vector<Tag> local;
  /// Beside each of those, whether the bits derive from the block's index.
  std::vector<bool> localVaries;

  /// The results of the current instruction, which wait until the simulator has written its own:
  /// `pending[r][lane]` for `pendingLanes`, and no data in the rest of `executing`.
  static constexpr size_t mostResults = 8;
  std::array<sim::Lanes<Value>, mostResults> pending;
  sim::Mask executing = 0, pendingLanes = 0;
  /// For each result, the lanes in which it derives from the block's index.
  std::array<sim::Mask, mostResults> varyingLanes{};
};

/// The tags of shared memory. The trace sees one order of the warps, so any two accesses whose
/// order matters and that no barrier separates are refused.
class SharedTags {
public:
  SharedTags(uint32_t bytes, Tag initial) : cells(bytes / 2 + 1, Cell{initial}) {}

  /// Each takes the offset of 16 bits, which the simulator has yet to check.
  Tag read(const sim::Warp &warp, uint64_t offset, uint32_t phase);
  /// `bits` matter only without a tag.
  void write(const sim::Warp &warp, uint64_t offset, uint32_t phase, Tag tag, uint16_t bits);
  /// The lanes of one store come in no order, so they may not write different values to one place.
  void beginStore() { ++stores; }
  /// A cp.async writes at some time between its issue and the wait for it.
  void beginCopy(const sim::Warp &warp, uint64_t offset, uint32_t phase, Tag tag);
  void finishCopy(const sim::Warp &warp, uint64_t offset, uint32_t phase);

  /// Counts the block's barriers, from 1.
  static uint32_t phaseOf(const sim::Warp &warp);

private:
  static constexpr uint8_t severalWarps = UINT8_MAX;
  struct Cell {
    Tag tag;
    uint32_t writtenIn = 0, readIn = 0, store = 0;
    uint8_t writer = 0, reader = 0;
    uint16_t copiesInFlight = 0, bits = 0;
  };

  Cell &at(uint64_t offset);
  static void noteReader(Cell &cell, const sim::Warp &warp, uint32_t phase);

  std::vector<Cell> cells;
  uint32_t stores = 0;
};

struct Store {
  uint32_t tensor, index;
  Term value;
  uint32_t line;
};

struct BlockTrace {
  /// The one that this thread is running. The simulator's steps carry no state of their caller's.
  static inline thread_local BlockTrace *current = nullptr;

  const Invocation &invocation;
  /// Where each tensor lies.
  std::span<const uint64_t> addresses;
  Terms &terms;
  Tape &tape;
  /// The number of keys in a whole sum of softmax weights. Refuses any other term.
  std::function<int64_t(Term)> countKeys;

  std::vector<WarpTags> warps;
  SharedTags shared;
  /// To the outputs, in order.
  std::vector<Store> stores;
};

} // namespace warpsmith::retarget
