// Which of a bundle's targets suit a card.

#pragma once

#include "runtime/Bundle.h"
#include "runtime/Device.h"

namespace warpsmith::runtime {

struct TargetChoice {
  const TargetPlan *plan;
  CodeKind code;
};

/// The cubins that the card runs, then the PTX that the driver can compile for it, each with the
/// best first. Refuses with the card and each target's obstacle if there is none.
std::vector<TargetChoice> rankTargets(const Manifest &manifest, const Device &device);

} // namespace warpsmith::runtime
