// Checks some compiled candidates on a device, and times those that pass against each other.

#pragma once

#include "arch-tables/Card.h"
#include "compiler/arbiter/Records.h"
#include "compiler/trial/Rig.h"
#include "compiler/tuning/Effort.h"
#include "compiler/tuning/Supervisor.h"

namespace warpsmith::tuning {

struct Entry {
  /// Only an entry whose outcome is still `Timed` takes part.
  arbiter::Result result;
  const trial::Entrant *entrant = nullptr;
  /// Where the loaded kernel is kept, for the op's other buckets.
  std::unique_ptr<runtime::Model> *model = nullptr;
  double budget = 0;
  /// Whether it is the untuned choice, which always gets as many rounds as the leaders.
  bool isIncumbent = false;
};

struct Venue {
  std::shared_ptr<const runtime::Device> device;
  const Card &card;
  Watch &watch;
  /// How long one candidate may run before it counts as hung.
  double timeout;
  Effort &effort;
};

/// Fills in the entries' results. `op` tells this op from others that have the same candidates.
void holdContest(const Venue &venue, const trial::Trial &trial, const std::string &op,
                 std::vector<Entry> &entries);

} // namespace warpsmith::tuning
