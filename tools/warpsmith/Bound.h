// The least time that a kernel could take on a card, at the card's nominal rates.

#pragma once

#include "runtime/Profile.h"
#include "tools/warpsmith/Devices.h"

namespace warpsmith::cli {

struct Bound {
  Bound(const runtime::KernelProfile &row, const runtime::Model &model) {
    const Card *known = identify(model.device());
    const Card &card = known ? *known : defaultCard(*findTarget(model.plan().target));
    memorySeconds = row.bytes / card.memoryBytesPerSecond;
    computeSeconds = row.flops / (card.clockHz * card.smCount * card.tensorFlopsPerClock);
  }

  double seconds() const { return std::max(memorySeconds, computeSeconds); }

  /// For its bytes, and for its products in 16 bits.
  double memorySeconds, computeSeconds;
};

} // namespace warpsmith::cli
