// The figures of particular cards, from cards.tsv. A target fixes the instructions; a cost model
// also needs to know how many SMs there are and how fast memory is.

#pragma once

#include "arch-tables/Target.h"

namespace warpsmith {

struct Costs;

struct Card {
  /// Lower case with hyphens: `h100`, `rtx-5090`.
  std::string name;
  Capability capability;
  int smCount = 0;
  double clockHz = 0;
  double memoryBytesPerSecond = 0;
  int64_t l2Bytes = 0;
  /// Dense 16-bit tensor FLOPs per clock and SM with f32 accumulation, by the card's fastest
  /// instruction.
  int tensorFlopsPerClock = 0;
  const Costs *costs = nullptr;
};

std::span<const Card> allCards();

/// The card that a compile for `target` assumes when none is named.
const Card &defaultCard(const Target &target);

/// Ignores case, spaces and punctuation, so `RTX 5090` is `rtx-5090`. Refuses an unknown name.
const Card &parseCard(std::string_view spelling);

} // namespace warpsmith
