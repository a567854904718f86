// The work list of a product with groups: runs of rows that meet the same columns of B. It is read
// on the device, and the host knows only how long it can be.

#pragma once

#include "passes/schedules/Placement.h"

namespace warpsmith::schedules {

class Runs {
public:
  static std::optional<Runs> of(graph::Product op);

  /// The most runs that there can be, and the most rows in one.
  Dim most() const;
  Dim longest() const { return groups.getRuns() ? groups.getRuns().getLongest() : 1; }

  /// How many runs there are.
  Dim fetchCount(KernelBuilder &kernel) const;
  struct Run {
    /// Empty for a run past the count.
    Span rows;
    Dim group;
  };
  Run fetch(KernelBuilder &kernel, const Dim &index) const;

  /// What the cost model assumes.
  struct Expected {
    double runs, groups;
    int64_t longest;
  };
  /// For `m` rows that choose their groups at random.
  Expected expect(int64_t m) const;

private:
  Runs(graph::Product op) : op(op), groups(op.getGroupsAttr()) {}

  mutable graph::Product op;
  graph::GroupsAttr groups;
};

} // namespace warpsmith::schedules
