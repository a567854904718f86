// Turns PTX into a cubin and a resource report by running ptxas.

#pragma once

#include "arch-tables/Target.h"
#include "compiler/ptxas/Report.h"
#include "compiler/ptxas/Toolkit.h"

namespace warpsmith::ptxas {

struct Assembly {
  std::string cubin;
  /// What ptxas printed, less its timings. `parseReport(log, ptx)` gives `report` again.
  std::string log;
  Report report;
};

/// Safe to call from several threads. A refusal calls the PTX `label`, and quotes ptxas.
Assembly assemble(const Toolkit &toolkit, std::string_view ptx, const Target &target,
                  std::string_view label);

} // namespace warpsmith::ptxas
