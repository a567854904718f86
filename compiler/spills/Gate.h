// The spill gate: compares a survey with its pinned table, or updates the pins to match it.

#pragma once

#include "compiler/spills/Pairing.h"

namespace warpsmith::spills {

struct Verdict {
  /// One line per finding, such as `gemm spill=56 pinned=252 BELOW`, and indented lines of causes.
  std::vector<std::string> findings;
  /// Kernels with a fault that a table of format 1 cannot hold, and that therefore pass.
  int ungated = 0;
  /// Counts of entries by verdict. One that moved both ways counts as above.
  int equal = 0, above = 0, below = 0, unpinned = 0, stale = 0, unexplained = 0;

  bool passed() const { return findings.empty(); }
};

Verdict check(const Survey &survey, const PinTable &table, const GateScope &scope);

struct PinRequest {
  /// The comment for changed rows that are not zero. May be empty if there are none.
  std::string reason;
  /// YYYY-MM-DD
  std::string date;
  GateScope scope;
};

/// Edits `table` so that `check` passes, and returns a line for each row it touched.
std::vector<std::string> pin(const Survey &survey, PinTable &table, const PinRequest &request);

} // namespace warpsmith::spills
