// Joins the blocks that each attended to part of a tile's keys.
//
// Every block writes its rows' maxima, sums and unnormalised outputs. The last to arrive merges
// them in the order of the parts, so the result does not depend on which one that is.

#pragma once

#include "passes/schedules/attention/OnlineSoftmax.h"

namespace warpsmith::schedules {

class SplitKeys {
public:
  /// `tile` is number `item` of all.
  SplitKeys(KernelBuilder &kernel, const AttentionPlan &plan, const QueryTile &tile, Dim item);

  /// Leaves part number `part`, which has one sum for each row. The last block stores the results.
  void finish(const Dim &part, const OnlineSoftmax::State &state, mlir::Value output);

private:
  Place locate(const Dim &part, const Dim &firstRow, int firstColumn);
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
