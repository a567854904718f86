// Turns what the user wrote after --target into targets, asking the driver about `native`.

#pragma once

#include "arch-tables/Target.h"

#include <vector>

namespace warpsmith {

using TargetList = std::vector<const Target *>;

struct InstalledCard {
  std::string name;
  Capability capability;
};

/// The cards of this machine in the driver's order. Refuses if the query fails or finds none.
std::vector<InstalledCard> detectCards();

/// The best target of each card, without repeats and oldest first, so that the order of the cards
/// does not matter. Refuses a card that no target serves.
TargetList targetsForCards(std::span<const InstalledCard> cards);

/// What WARPSMITH_TARGET names; nothing if it is not set, or is `native`.
TargetList targetsFromEnvironment();

/// Each of `lists` is comma-separated. `native` stands for WARPSMITH_TARGET if that is set, and
/// for this machine's cards if not. With no lists, WARPSMITH_TARGET must be set. The result keeps
/// the order given, has no repeats and is never empty.
TargetList resolveTargets(std::span<const std::string> lists);

} // namespace warpsmith
