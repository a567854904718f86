// Joins the blocks that each attended to part of a tile's keys.
//
// Every block leaves its rows' maxima, sums and unnormalised outputs where others can read them.
// They are merged in the order of the parts, so the result does not depend on who does that.

#pragma once

#include "passes/schedules/attention/OnlineSoftmax.h"

namespace warpsmith::schedules {

class SplitKeys {
public:
  /// Its state has one sum for each row.
  struct Partial {
    OnlineSoftmax::State state;
    mlir::Value output;
  };

  /// This block has `own`, from part number `part`.
  SplitKeys(KernelBuilder &kernel, const AttentionPlan &plan, const QueryTile &tile, Dim part,
            Partial own);

  /// Through the shared `memory` of a cluster, whose blocks each store some of the results.
  void finishInCluster(mlir::Value memory);
  /// Through scratch space for tile number `item`. The last block to arrive stores the results.
  void finishByTicket(const Dim &item);

private:
  Partial merged(const Partial &first, const Partial &second);
  void store(const Partial &total, const Dim &firstRow, const Dim &firstColumn);

  Place locate(const Dim &item, const Dim &part, const Dim &firstRow, int firstColumn);
  void mergeRows(const Dim &item, const tile::Layout &layout, const Dim &firstRow);

  KernelBuilder &kernel;
  const AttentionPlan &plan;
  const QueryTile &tile;
  OnlineSoftmax softmax;
  Dim ownPart, liveRows;
  Partial own;
  /// A row of the scratch space holds the output, then the maximum and the sum.
  int maxColumn, sumColumn, pitch;
  Memory scratch;
};

} // namespace warpsmith::schedules
