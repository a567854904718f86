// A warp: its registers, and the paths that its lanes have diverged into.
//
// Of the paths that can run, the one furthest back goes first, and paths that meet merge. An
// instruction that needs other lanes holds its path until they arrive.

#pragma once

#include "simulator/machine/GroupQueue.h"
#include "simulator/machine/Kernel.h"
#include "simulator/machine/Transfers.h"

#include <bit>
#include <functional>

namespace warpsmith::sim {

class Block;

template <typename T>
using Lanes = std::array<T, warpSize>;

/// Why a path is not running.
struct Wait {
  enum class Kind {
    Event, ///< resumes once it is over
    Poll,  ///< also resumes when all else is stuck, as the kernel may only have been peeking
    Late,  ///< resumes once it is over and no other warp can run
    Lanes, ///< resumes when more lanes arrive or exit
  };
  Kind kind;
  /// Empty means always.
  std::function<bool()> isOver;
  /// Completes "waits for ...".
  std::function<std::string()> describe;
  std::function<void()> onResume;
  const MBarrier *barrier = nullptr;
};

class Warp {
public:
  Warp(Block &block, unsigned index, Mask lanes, Arena &arena);

  // For instructions.

  uint32_t *row(Slot slot) const { return registers + slot; }
  /// `bool` reads a predicate.
  template <typename T>
  T get(Slot slot, int lane) const {
    if constexpr (std::is_same_v<T, bool>)
      return *row(slot) >> lane & 1;
    else
      return reinterpret_cast<const T *>(row(slot))[lane];
  }
  template <typename T>
  void set(Slot slot, int lane, T value) {
    if constexpr (std::is_same_v<T, bool>)
      setPredicate(slot, value ? allLanes : 0, Mask{1} << lane);
    else
      reinterpret_cast<T *>(row(slot))[lane] = value;
  }
  void setPredicate(Slot slot, Mask value, Mask lanes) {
    *row(slot) = (*row(slot) & ~lanes) | (value & lanes);
  }
  /// A fault inside `visit` names the lane.
  template <typename Visit>
  void forEach(Mask lanes, Visit visit) {
    for (; lanes; lanes &= lanes - 1)
      visit(currentLane = std::countr_zero(lanes));
    currentLane = -1;
  }
  /// The value that all of `lanes` hold; faults if they differ.
  template <typename T>
  T uniform(Slot slot, Mask lanes, const char *what) const {
    T first = get<T>(slot, std::countr_zero(lanes));
    for (int lane = 0; lane < warpSize; ++lane)
      if (lanes >> lane & 1 && get<T>(slot, lane) != first)
        notUniform(what);
    return first;
  }
  unsigned line() const { return code[pc - 1].statement->line; }
  Mask liveLanes() const { return live; }

  void branch(Mask lanes, uint32_t target);
  void exit(Mask lanes);
  /// `lanes` go on to the next instruction when the wait ends.
  void suspend(Mask lanes, Wait wait);
  /// Lets every other warp run as far as it can first.
  void yield() {
    hasYielded = true;
    stopAt = 0;
  }
  /// Whether all live `members` are here. If not, the instruction runs again when they are.
  bool gather(Mask members);
  /// The same for an `.aligned` instruction, which the whole warp must execute.
  bool gatherAll(Mask executing);

  // For the scheduler.

  /// Ends the waits for events that have happened, and says whether any path can run.
  bool wake();
  /// Whether the warp or one of its paths could run, and waits only to let others go first.
  bool isHeldBack() const;
  void release();
  /// Ends every poll; false if there is none.
  bool abandonPolls();
  void listPolled(std::vector<const MBarrier *> &barriers) const;
  /// Until no path can run, or the warp yields.
  void run();
  /// One line for each waiting path.
  std::vector<std::string> describeWaits() const;

  Block &block;
  const unsigned index;
  /// `localBytes` for each lane in turn.
  std::span<std::byte> local;

  Lanes<GroupQueue<ThreadCopy>> threadCopies;
  Lanes<GroupQueue<BulkStore>> bulkStores;
  /// The 16-byte chunks of shared memory that each wgmma in flight reads.
  GroupQueue<std::vector<uint32_t>> wgmmaReads;
  uint32_t awaitedWgmmaGroups = 0;
  /// For each accumulator, how many wgmma groups must have been awaited before it is read.
  std::vector<uint32_t> accumulatorReadyAt;
  uint32_t clusterArrivals = 0, clusterWaits = 0;
  uint32_t registersPerThread;

private:
  struct Path {
    uint32_t pc;
    Mask lanes;
    std::optional<Wait> wait;

    bool canMerge() const { return !wait || wait->kind == Wait::Kind::Lanes; }
    bool isOver(Wait::Kind kind) const {
      return wait && wait->kind == kind && (!wait->isOver || wait->isOver());
    }
    void resume();
  };

  bool selectPath();
  void runPath();
  [[noreturn]] static void notUniform(const char *what);

  const Instruction *code;
  uint32_t *registers;
  /// The running path. It is not in `paths`, and runs while `pc < stopAt`.
  uint32_t pc = 0, stopAt = 0;
  Mask active = 0;
  Mask live;
  std::vector<Path> paths;
  int currentLane = -1;
  uint32_t loopIterations = 0;
  bool hasYielded = false;
};

} // namespace warpsmith::sim
