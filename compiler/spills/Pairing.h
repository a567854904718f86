// Finds each kernel's row in a table, also where its name has changed.

#pragma once

#include "compiler/spills/PinTable.h"
#include "compiler/spills/Survey.h"

namespace warpsmith::spills {

struct GateScope {
  /// Whether the inputs are all that the table covers.
  bool isWhole() const { return !isPartial && filter.patterns.empty(); }

  /// The inputs are only some of the table's kernels, so no row is stale.
  bool isPartial = false;
  /// Rows that it does not match are left alone.
  KernelFilter filter;
  /// Of `requestableColumns`, those to gate even if the table lacks them.
  std::set<std::string> requested;
};

struct Pairing {
  struct Pair {
    const Measurement *kernel;
    /// `comparable` has only what a table of this format records.
    Figures measured, comparable;
    std::optional<PinRow> pinned;
  };

  Pairing(const Survey &survey, const PinTable &table, const GateScope &scope);

  std::vector<Pair> pairs;
  std::vector<PinRow> stale;
};

} // namespace warpsmith::spills
