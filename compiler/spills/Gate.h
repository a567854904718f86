// The spill gate: compares a survey with its pinned table, or updates the pins to match it.

#pragma once

#include "compiler/spills/PinTable.h"
#include "compiler/spills/Survey.h"

namespace warpsmith::spills {

/// FOLDER/sm_90a.ptxas-13.0.88.tsv
std::filesystem::path tablePath(const std::filesystem::path &folder, const Survey &survey);

/// Refuses if there is no table for the survey, saying which there are and how to make one.
PinTable loadTable(const std::filesystem::path &folder, const Survey &survey);

/// Whether the inputs are all that the table covers. If not, no row is stale.
enum class Coverage { Whole, Partial };

struct Verdict {
  /// One line per finding, such as `gemm spill=56 pinned=252 BELOW`.
  std::vector<std::string> findings;
  /// Counts of entries by verdict. One that moved both ways counts as above.
  int equal = 0, above = 0, below = 0, unpinned = 0, stale = 0, unexplained = 0;

  bool passed() const { return findings.empty(); }
};

Verdict check(const Survey &survey, const PinTable &table, Coverage coverage);

struct PinRequest {
  /// The comment for changed rows that are not zero. May be empty if there are none.
  std::string reason;
  /// YYYY-MM-DD
  std::string date;
  Coverage coverage = Coverage::Whole;
};

/// Edits `table` so that `check` passes, and returns a line for each row it touched.
std::vector<std::string> pin(const Survey &survey, PinTable &table, const PinRequest &request);

} // namespace warpsmith::spills
