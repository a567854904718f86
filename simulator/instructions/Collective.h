// Steps that wait for other lanes of the warp.

#pragma once

#include "simulator/decode/Decoder.h"

namespace warpsmith::sim {

void checkMembers(Warp &warp, Slot members, Mask lanes);

/// A step that runs once all lanes that the `members` masks name have reached it.
template <typename Action>
void emitCollective(Decoder &d, Slot members, Action action) {
  d.emitAction([members, action](Warp &warp, Mask lanes) {
    Mask some = 0, all = allLanes;
    for (int lane = 0; lane < warpSize; ++lane) {
      some |= lanes >> lane & 1 ? warp.get<Mask>(members, lane) : 0;
      all &= warp.get<Mask>(members, lane);
    }
    if (lanes & ~all)
      checkMembers(warp, members, lanes);
    if (warp.gather(some))
      action(warp, lanes);
  });
}

/// A step that the whole warp executes together.
template <typename Action>
void emitAligned(Decoder &d, Action action) {
  d.ignore({"sync", "aligned"});
  d.emitAction([action = std::move(action)](Warp &warp, Mask lanes) {
    if (warp.gatherAll(lanes))
      action(warp, lanes);
  });
}

/// The same for the matrix instructions, whose data is spread over all 32 lanes.
template <typename Action>
void emitOnFullWarp(Decoder &d, Action action) {
  emitAligned(d, [action = std::move(action)](Warp &warp, Mask lanes) {
    if (lanes != allLanes)
      undefined("this needs all 32 lanes, but only {:#010x} are live", lanes);
    action(warp);
  });
}

} // namespace warpsmith::sim
