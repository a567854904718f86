// Decides which of a unit's builds stands for it on a target.

#pragma once

#include "compiler/spills/Source.h"
#include "compiler/targets/Selection.h"

namespace warpsmith::spills {

enum class Reading { LeftOut, Ptx, Cubin };

struct Choice {
  Source *source = nullptr;
  Reading reading = Reading::LeftOut;
  /// Of two choices for one target, the higher is the better.
  std::pair<bool, int> rank;
};

/// The targets that the sources were built for, oldest first.
TargetList ownTargets(std::span<Source> sources);

struct ChoiceRules {
  /// Passes over the units that were not built for the target.
  bool ownOnly = false;
  bool prefersPtx = false, prefersOwnPtx = false;
};

/// For each unit, what the driver would load on the target's cards: the best cubin, or else the
/// best PTX. A unit with neither is left out, and one target's sources say which kernels it has.
std::vector<Choice> chooseSources(std::span<Source> sources, const Target &target,
                                  const ChoiceRules &rules);

} // namespace warpsmith::spills
