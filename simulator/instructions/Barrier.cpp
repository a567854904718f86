// bar and barrier: for a warp, a block or a cluster.

#include "simulator/instructions/Collective.h"
#include "simulator/instructions/Families.h"
#include "simulator/machine/Cluster.h"

namespace warpsmith::sim {

namespace {

void waitForCluster(Warp &warp, Mask lanes) {
  if (warp.clusterWaits++ == warp.clusterArrivals)
    undefined("the warp waits at the cluster barrier without having arrived");
  auto missing = [&warp] {
    return std::ranges::count_if(warp.block.cluster.warps, [&](const Warp *other) {
      return other->liveLanes() && other->clusterArrivals < warp.clusterArrivals;
    });
  };
  warp.suspend(lanes, {.kind = Wait::Kind::Event,
                       .isOver = [missing] { return missing() == 0; },
                       .describe =
                           [missing] {
                             return fmt::format("the cluster barrier ({} warps have not arrived)",
                                                missing());
                           }});
}

void decodeClusterBarrier(Decoder &d) {
  d.require(Feature::Clusters);
  d.ignoreOrdering();
  if (d.expectOneOf({"arrive", "wait"}))
    return emitAligned(d, &waitForCluster);
  emitAligned(d, [](Warp &warp, Mask) {
    if (warp.clusterArrivals++ != warp.clusterWaits)
      undefined("the warp arrives at the cluster barrier twice without waiting");
    warp.block.cluster.noteProgress();
  });
}

struct BlockBarrier {
  enum Mode { Sync, Arrive, Count, All, Any } mode;
  Slot id, predicate = 0, result = 0;
  std::optional<Slot> threads;

  void operator()(Warp &warp, Mask lanes) const {
    Block &block = warp.block;
    uint32_t index = warp.uniform<uint32_t>(id, lanes, "the barrier number");
    const NamedBarrier &barrier = block.barriers[index % Block::namedBarrierCount];
    uint64_t completions = barrier.completions;
    Mask yes = *warp.row(predicate) & lanes;
    block.arrive(index,
                 threads
                     ? std::optional(warp.uniform<uint32_t>(*threads, lanes, "the thread count"))
                     : std::nullopt,
                 {uint32_t(std::popcount(yes)), uint32_t(std::popcount(lanes & ~yes))});
    if (mode == Arrive)
      return warp.yield();

    Wait wait{.kind = Wait::Kind::Event,
              .isOver = [&barrier, completions] { return barrier.completions != completions; },
              .describe =
                  [&block, index] {
                    const NamedBarrier &awaited = block.barriers[index];
                    return fmt::format("barrier {} ({} of {} threads have arrived)", index,
                                       awaited.arrived, block.expectedAt(awaited));
                  }};
    if (mode != Sync)
      wait.onResume = [this, &warp, &barrier, lanes] { deliver(warp, lanes, barrier.outcome); };
    warp.suspend(lanes, std::move(wait));
  }

  void deliver(Warp &warp, Mask lanes, NamedBarrier::Votes votes) const {
    warp.forEach(lanes, [&](int lane) {
      if (mode == Count)
        warp.set(result, lane, votes.yes);
      else
        warp.set(result, lane, mode == All ? votes.no == 0 : votes.yes > 0);
    });
  }
};

} // namespace

void decodeBarrier(Decoder &d) {
  if (d.take("cluster"))
    return decodeClusterBarrier(d);
  if (d.take("warp")) {
    d.take("sync");
    return emitCollective(d, d.source(0, Type::B32), [](Warp &, Mask) {});
  }
  d.take("cta");
  size_t reduces = d.take("red");
  BlockBarrier barrier{.mode = static_cast<BlockBarrier::Mode>(
                           d.expectOneOf({"sync", "arrive", "popc", "and", "or"})),
                       .id = d.source(reduces, Type::U32)};
  if (d.operandCount() > 1 + 2 * reduces)
    barrier.threads = d.source(reduces + 1, Type::U32);
  if (barrier.mode >= BlockBarrier::Count) {
    d.takeType();
    barrier.predicate = d.source(d.operandCount() - 1, Type::Pred);
    barrier.result = d.destination(
        d.operand(0), barrier.mode == BlockBarrier::Count ? Width::Word : Width::Predicate);
  }
  emitAligned(d, barrier);
}

} // namespace warpsmith::sim
