// The part of one sequence that a tile is, where an op's queries are those of several.
//
// No tile spans two sequences, and only the device knows where they start. So each sequence's first
// tile has a number of its own. So has each stretch of as many rows as a tile: it stands for the
// one later tile that may start within it, which belongs to the sequence that has its first row.

#pragma once

#include "passes/schedules/Placement.h"
#include "passes/schedules/attention/AttentionPlan.h"

namespace warpsmith::schedules {

struct SequenceTile {
  /// `tile` is below `plan.tilesPerHead()`.
  SequenceTile(KernelBuilder &kernel, const AttentionPlan &plan, const Dim &tile);

  Dim number;
  /// They end with the sequence, which may be before they start.
  Span rows;
  /// The sequence's keys.
  Dim firstKey, endKey;
  /// What turns a query into the key that it counts as.
  Dim shift;
};

/// An element of an operand of integers, clamped to `[0, most]`.
Dim fetchAtMost(KernelBuilder &kernel, unsigned operand, const Dim &offset, const Dim &most);

} // namespace warpsmith::schedules
