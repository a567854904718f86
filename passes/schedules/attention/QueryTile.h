// Which queries an item of work is, and which keys they need.

#pragma once

#include "passes/schedules/Placement.h"
#include "passes/schedules/attention/SequenceTile.h"

namespace warpsmith::schedules {

class QueryTile {
public:
  QueryTile(KernelBuilder &kernel, const AttentionPlan &plan, const Dim &item);

  /// Narrows the keys to one of `parts` runs of whole blocks.
  void keepPart(const Dim &part, const Dim &parts);
  /// The same tile, from the first row of `group` on.
  QueryTile shareOf(const Dim &group) const;

  /// Blocks are numbered in the order in which they are visited.
  Dim firstKeyOf(const Dim &block) const;
  /// The query that a row of the tile belongs to, as the guards count it.
  Dim queryOf(const Dim &row) const {
    return floorDiv(place.m.first + row, plan.packedHeads) + (sequence ? sequence->shift : 0);
  }
  /// TMA cannot stop at a count that only the device knows, so then the last block ends there
  /// instead, and the first may start before key 0, where TMA reads zeros.
  bool countsBack() const {
    graph::AttentionOp op = plan.problem.op;
    return !plan.problem.k.source->takesDeviceBounds &&
           (op.getValid() || plan.problem.k.rows != op.getKeys());
  }

  /// Where the tile lies in the output.
  TilePlace place;
  /// Absent unless the op has sequences. The tile may then be empty.
  std::optional<SequenceTile> sequence;
  /// The blocks that cover the keys which matter. A warp-specialised kernel has at least one.
  Dim firstKey, blocks;
  /// No query attends to the keys from here on, so they need not be read.
  Dim endKey;
  /// The score region changes nothing in `[plainFirst, plainEnd)`.
  Dim plainFirst, plainEnd;

private:
  void locate(const Dim &item);
  std::pair<Dim, Dim> longestFirst(Dim item);
  Dim fetchKey(graph::PlaceAttr table, const Dim &query, int field = 0);
  Dim letKey(const Dim &key);
  Dim isModerate();
  void findKeys();

  KernelBuilder &kernel;
  const AttentionPlan &plan;
};

} // namespace warpsmith::schedules
