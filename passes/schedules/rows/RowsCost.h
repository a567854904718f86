// The cost model of the rows schedule. Each form counts what its blocks ask of the card, and this
// turns the counts into a time.

#pragma once

#include "arch-tables/Costs.h"
#include "passes/schedules/rows/RowsWork.h"

namespace warpsmith::schedules {

class Demand {
public:
  Demand(const RowsWork &work, const Box &extents)
      : work(work), costs(work.problem.card.costs->rows), extents(extents) {}

  /// Each thread makes `count` accesses of `width` elements. In one of them, its warp reaches the
  /// points of `warp`.
  void addInstructions(const Access &access, double count, int width, const Box &warp);
  /// Each block reaches `count` tiles of these points, and then reads them `rereads` times more.
  void addTiles(const Access &access, const Box &tile, double count = 1, int rereads = 0);

  /// The instructions for one quotient and remainder of an index.
  double division() const;

  double seconds() const;
  /// Empty unless the time is far beyond that of moving each tensor once.
  std::string describeGap() const;

  const RowsWork &work;
  const RowsCosts &costs;
  const Box &extents;

  double blocks = 1;
  int warps = 4, registers = 32, sharedBytes = 0, phases = 1;
  /// Of each thread. A round is a wait for loads.
  double instructions = 0, wavefronts = 0, rounds = 1, barriers = 0, clusterBarriers = 0;
  /// Further instructions, which are so independent that even a lone warp issues them unbroken.
  double unbroken = 0;

private:
  enum Limit { Memory, Fetching, Cache, Issue, Latency, Dispatch };
  using Limits = std::array<double, Dispatch + 1>;

  double blocksAtOnce() const;
  /// The cycles that each resource takes for `count` blocks that run together.
  Limits limitsOf(double count) const;

  /// For each block: the bytes to and from L2, and those that must stay there for a later pass.
  double fetchedBytes = 0, keptBytes = 0;
  /// For all blocks: what memory has to move, what it does move, and what later passes read again.
  double leastBytes = 0, memoryBytes = 0, rereadBytes = 0;
  /// The accesses whose tiles are counted.
  llvm::SmallVector<const Access *> counted;
};

} // namespace warpsmith::schedules
