// Joins the blocks that each attended to part of a tile's keys.
//
// Every block leaves its rows' maxima, sums and unnormalised outputs where others can read them.
// They are merged in a fixed order, so the result does not depend on who does that.

#pragma once

#include "passes/schedules/attention/OnlineSoftmax.h"

namespace warpsmith::schedules {

class SplitKeys {
public:
  /// `tile` is number `item`. The results that it is given have one sum for each row.
  SplitKeys(KernelBuilder &kernel, const AttentionPlan &plan, const QueryTile &tile, Dim item);

  /// Merges the parts in the cluster's shared `memory`. Each block stores some of the results.
  void finishInCluster(const Partial &own, const Dim &ownPart, mlir::Value memory);

  /// Writes a part to scratch space, from which `finishByTicket` or `finishPiece` merges it.
  void writePartial(const Partial &own, const Dim &ownPart);
  /// The last block to arrive stores the results.
  void finishByTicket();
  /// In the kernel's second phase, a block stores one piece of the results.
  void finishPiece(const Dim &piece);
  /// The pieces in one tile.
  static Dim pieceCount(const AttentionPlan &plan);

private:
  void store(const Partial &total, const Dim &firstRow, const Dim &firstColumn);

  Place locate(const Dim &part, const Dim &row, const Dim &firstColumn);
  void mergeRows(const tile::Layout &layout, const Dim &firstRow);

  KernelBuilder &kernel;
  const AttentionPlan &plan;
  const QueryTile &tile;
  OnlineSoftmax softmax;
  Dim item, liveRows;
  /// A row of the scratch space holds the output, then the maximum and the sum.
  int maxColumn, sumColumn, pitch;
  Memory scratch;
};

} // namespace warpsmith::schedules
