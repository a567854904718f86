// What the graph and the schedules agree on about products with groups.

#pragma once

#include "dialects/symbolic/Dim.h"

namespace warpsmith::graph {

/// The most rows in a run: a power of two from 16 to 128. Below the largest it is at least twice
/// the mean size of a group, so that few groups have their weights read for a second run.
inline Dim chooseLongestRun(const Dim &rows, int64_t groups) {
  constexpr int64_t shortest = 16, longest = 128;
  Dim length = shortest;
  for (int64_t step = shortest; step < longest; step *= 2)
    length += step * min(floorDiv(rows, groups * step / 2 + 1), 1);
  return length;
}

} // namespace warpsmith::graph
