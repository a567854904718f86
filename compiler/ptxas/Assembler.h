// Turns PTX into a cubin and a resource report by running ptxas.

#pragma once

#include "arch-tables/Target.h"
#include "compiler/ptxas/Report.h"
#include "compiler/ptxas/Toolkit.h"
#include "support/Error.h"

namespace warpsmith::ptxas {

struct Assembly {
  std::string cubin;
  /// What ptxas printed, less its timings. `parseReport(log, ptx)` gives `report` again.
  std::string log;
  Report report;
};

/// The refusal of PTX that ptxas would not assemble.
struct Rejection : Error {
  Rejection(const std::string &message, std::string output)
      : Error(message), output(std::move(output)) {}

  /// All that ptxas printed.
  std::string output;
};

/// Safe to call from several threads. A refusal calls the PTX `label`, and quotes ptxas.
Assembly assemble(const Toolkit &toolkit, std::string_view ptx, const Target &target,
                  std::string_view label);

} // namespace warpsmith::ptxas
