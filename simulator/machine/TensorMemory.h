// A block's tensor memory: 128 lanes of 512 words. It records which columns are allocated and which
// asynchronous operations hold them, and an access that could race with one is a fault.
//
// Cards forgive a missing tcgen05.fence, and Triton writes none. So fences are demanded only of a
// block that has executed one.

#pragma once

#include "simulator/machine/GroupQueue.h"
#include "simulator/machine/SharedMemory.h"

#include <array>

namespace warpsmith::sim {

/// In each call, `warp` is the index of the warp that acts, and `line` its PTX line.
class TensorMemory {
public:
  static constexpr uint32_t lanes = 128, columns = 512;
  /// No instruction touches fewer lanes than one band.
  static constexpr uint32_t bandLanes = 16;

  /// Some columns of one band.
  struct Strip {
    uint32_t lane, column, width;
  };
  /// Products run in order only if they agree in all of this. A copy has no rows, and runs before
  /// any later product of its thread.
  struct Pipeline {
    uint32_t thread, address, rows, columns, kind;

    bool precedes(const Pipeline &later) const {
      return later.rows && (rows ? *this == later : thread == later.thread);
    }
    bool operator==(const Pipeline &) const = default;
  };
  /// Or a copy.
  struct Product {
    Pipeline pipeline;
    /// What it writes here, and what it reads here.
    std::vector<Strip> sums, operands;
    /// The 16-byte chunks of shared memory that it reads.
    std::vector<uint32_t> factors;
  };
  enum class Move { Load, Store };

  /// The blocks of a cluster share one `clock`, which orders their fences.
  explicit TensorMemory(uint64_t &clock) : now(clock) {}

  /// Faults unless all of the block's instructions work on groups of this many blocks.
  void useGroupsOf(unsigned blocks);
  /// The allocations and frees so far, for each of which a pair's blocks wait for each other.
  unsigned meetings = 0;

  /// Gives the address of the first column.
  uint32_t allocate(uint32_t width, unsigned line);
  void free(unsigned warp, uint32_t address, uint32_t width);
  void relinquish() { mayAllocate = false; }
  void checkAllFreed() const;

  /// Only a strip that an operation has begun on may be touched.
  uint32_t &at(uint32_t lane, uint32_t column) { return words[lane * columns + column]; }

  /// `warp` is in the block that owns `issuer`, which for a pair may be the other.
  void beginProduct(const TensorMemory &issuer, unsigned warp, Product product, unsigned line);
  size_t productsIssuedBy(uint32_t thread) { return products[thread].issued(); }
  void finishProducts(uint32_t thread, size_t count, SharedMemory &shared);

  void beginMove(unsigned warp, Move move, Strip strip, unsigned line);
  void finishMoves(unsigned warp, Move move);

  void fenceBeforeSync(unsigned warp);
  void fenceAfterSync(unsigned warp);

private:
  /// Of one column of a band. Times count fences and completions.
  struct State {
    bool isAllocated = false;
    uint32_t products = 0, readers = 0, loads = 0, stores = 0;
    Pipeline pipeline{};
    unsigned line = 0;
    /// When a product that wrote it last finished, and one that read it.
    uint64_t multipliedAt = 0, readAt = 0;
    /// The warp that last finished a load or a store, and when.
    unsigned mover = 0;
    uint64_t movedAt = 0;
  };
  struct WarpState {
    std::vector<Strip> loads, stores;
    /// When it fenced before a barrier, in order, and when it last fenced after one.
    std::vector<uint64_t> fencesBefore;
    uint64_t fencedAfterAt = 0;
  };
  struct Allocation {
    uint32_t width;
    unsigned line;
  };

  std::span<State> statesOf(Strip strip, const char *access);
  void checkNoProduct(const State &state, const WarpState &actor, const char *access) const;
  void checkNoReader(const State &state, const WarpState &actor, const char *access) const;
  void checkNoMove(const State &state, const WarpState &actor, const char *access) const;

  /// Both are empty until the first allocation.
  std::vector<uint32_t> words;
  std::vector<State> states;
  std::map<uint32_t, Allocation> allocations;
  std::map<uint32_t, GroupQueue<Product>> products;
  std::array<WarpState, 32> warps;
  uint32_t widestAllowed = columns;
  uint64_t &now;
  unsigned groupSize = 0;
  bool mayAllocate = true, usesFences = false;
};

} // namespace warpsmith::sim
