// How a block's threads share the rows that it reduces or scans. A row is all the points that
// differ only in the last coordinate, wherever those lie in memory.

#pragma once

#include "passes/schedules/rows/Forms.h"

namespace warpsmith::schedules {

struct TeamPlan {
  /// How several blocks share one row.
  enum class Sharing { None, Cluster, Phases };

  /// The other axes of the domain, with the fastest last.
  Axes keptAxes;
  /// The axis of a fragment along which a row runs. Lanes and vectors always follow the columns, so
  /// `Row` is for rows whose neighbours lie side by side in memory.
  tile::Axis along = tile::Axis::Column;
  int vector = 1, warps = 4;
  /// The threads that lie side by side along a fragment's columns.
  int threadsAcross = 1;
  /// For each thread: its rows of the fragment, and its vectors in each of them.
  tile::Point repeats{1, 1};
  /// Whether a row stays in registers. If not, each group of reductions takes a pass over it.
  bool isResident = false;
  /// If not null, rows start and end anywhere within this access's vectors. Its whole vectors are
  /// then the main fragment, and the elements at both ends are a second one.
  const Access *ragged = nullptr;
  Sharing sharing = Sharing::None;
  int cluster = 1;

  int threads() const { return warps * tile::warpSize; }
  tile::Point threadGrid() const { return {threads() / threadsAcross, threadsAcross}; }
  tile::Point tile() const {
    return {threadGrid().row * repeats.row, threadsAcross * vector * repeats.column};
  }
  /// The rows of the domain in a tile, and the part of each.
  int tileRows() const { return tile()[tile::otherAxis(along)]; }
  int tileLength() const { return tile()[along]; }
  int teamSize() const { return threadGrid()[along]; }
  int perThread() const { return repeats.row * repeats.column * vector; }

  /// With phases, each thread later reads this many of the blocks' parts of a row, at most.
  static constexpr int partsPerThread = 4;
  /// The number of blocks that share each row. With phases, that is enough to fill the card.
  template <typename Integer>
  Integer blocksPerRow(const Card &card, const Integer &rowTiles, const Integer &steps) const;
};

int sharedBytesFor(const RowsWork &work, const TeamPlan &plan);
/// An estimate for one thread.
int registersFor(const RowsWork &work, const TeamPlan &plan);
void countTeams(const TeamPlan &plan, Demand &demand);
void buildTeams(KernelBuilder &kernel, const RowsWork &work, const TeamPlan &plan);

template <typename Integer>
Integer TeamPlan::blocksPerRow(const Card &card, const Integer &rowTiles,
                               const Integer &steps) const {
  using std::max, std::min;
  if (sharing != Sharing::Phases)
    return cluster;
  // One wave of blocks. Threads that hold many elements leave room for fewer warps.
  int warpsPerSm = perThread() < 32 ? 32 : 16;
  Integer wanted = card.smCount * warpsPerSm / warps, one = 1, each;
  if constexpr (std::is_same_v<Integer, Dim>)
    each = floorDiv(wanted, max(rowTiles, one));
  else
    each = wanted / max(rowTiles, one);
  return max(min(min(each, Integer(partsPerThread * teamSize())), steps), one);
}

} // namespace warpsmith::schedules
