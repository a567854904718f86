#include "simulator/machine/Block.h"

#include "simulator/Fault.h"
#include "simulator/machine/Cluster.h"

namespace warpsmith::sim {

Block::Block(Cluster &cluster, unsigned rank, Extent position, Arena &arena)
    : cluster(cluster), launch(cluster.launch), rank(rank), position(position),
      shared(launch.kernel.dynamicSharedOffset + launch.dynamicSharedBytes, arena),
      tensorMemory(cluster.tensorMemoryClock) {
  unsigned threads = ptx::volume(launch.block);
  liveWarps = (threads + warpSize - 1) / warpSize;
  warps.reserve(liveWarps);
  for (unsigned index = 0; index < liveWarps; ++index) {
    unsigned lanes = std::min<unsigned>(threads - index * warpSize, warpSize);
    warps.emplace_back(*this, index, allLanes >> (warpSize - lanes), arena);
  }
}

Block::SharedLocation Block::locateRemote(Space space, uint64_t address) {
  if (space == Space::Generic)
    return locateShared(Space::SharedCluster, address - windowOf(Space::Shared));
  uint64_t owner = (address >> sharedRankShift) - 1;
  if (owner >= cluster.blocks.size() || (space == Space::Shared && owner != rank))
    fault(CUDA_ERROR_ILLEGAL_ADDRESS, "{:#x} is out of bounds of the {}'s shared memory", address,
          space == Space::Shared ? "block" : "cluster");
  return {peer(owner), address & ((1 << sharedRankShift) - 1)};
}

Block &Block::peer(uint32_t peerRank) {
  if (peerRank >= cluster.blocks.size())
    fault(CUDA_ERROR_ILLEGAL_ADDRESS, "a cluster of {} has no block of rank {}",
          cluster.blocks.size(), peerRank);
  Block &other = *cluster.blocks[peerRank];
  if (other.hasExited())
    fault(CUDA_ERROR_ILLEGAL_ADDRESS, "access to the shared memory of {}, which has exited",
          other.describe());
  return other;
}

Allocation &Block::findGlobal(uint64_t address, uint64_t size, Access access) {
  Allocation &allocation = launch.memory.find(address, size, access);
  auto firstLaunch = [&](Access kind) -> auto & {
    return allocation.firstLaunch[static_cast<int>(kind)];
  };
  auto earlierLaunchDid = [&](Access kind) {
    return firstLaunch(kind) >= launch.chainStart && firstLaunch(kind) < launch.number;
  };
  if (!cluster.hasAwaitedEarlierGrids && !allocation.isHostMemory)
    for (Access earlier : {Access::Write, access == Access::Write ? Access::Read : Access::Write})
      if (earlierLaunchDid(earlier))
        undefined("{} of {} before griddepcontrol.wait, while an earlier kernel may still {} it",
                  nameOf(access), allocation.describe(), nameOf(earlier));
  if (firstLaunch(access) < launch.chainStart)
    firstLaunch(access) = launch.number;
  return allocation;
}

void Block::arrive(unsigned id, std::optional<uint32_t> threads, NamedBarrier::Votes votes) {
  if (id >= namedBarrierCount)
    undefined("there is no barrier {}; a block has {}", id, namedBarrierCount);
  uint32_t all = warps.size() * warpSize;
  if (threads && (*threads == 0 || *threads % warpSize != 0 || *threads > all))
    undefined("barrier {} cannot wait for {} threads: it takes whole warps, up to {} threads", id,
              *threads, all);
  NamedBarrier &barrier = barriers[id];
  if (barrier.arrived && barrier.expected.value_or(all) != threads.value_or(all))
    undefined("barrier {} is given a count of {}, while other warps are there with a count of {}",
              id, threads.value_or(all), barrier.expected.value_or(all));
  barrier.expected = threads;
  barrier.arrived += warpSize;
  barrier.votes.yes += votes.yes;
  barrier.votes.no += votes.no;
  completeIfFull(barrier);
  cluster.noteProgress();
}

void Block::completeIfFull(NamedBarrier &barrier) {
  if (barrier.arrived && barrier.arrived >= expectedAt(barrier))
    barrier = {.completions = barrier.completions + 1, .outcome = barrier.votes};
}

void Block::warpExited() {
  --liveWarps;
  for (NamedBarrier &barrier : barriers)
    completeIfFull(barrier);
  if (hasExited()) {
    finishTransfers();
    tensorMemory.checkAllFreed();
  }
  cluster.noteProgress();
}

/// The next block gets this shared memory, so no bulk copy may still be using it.
void Block::finishTransfers() {
  for (const Cluster::Delivery &delivery : cluster.deliveries)
    if (delivery.destination == this)
      undefined("the block exits before the {} issued at PTX line {} has been waited for",
                delivery.what, delivery.line);
  for (Warp &warp : warps)
    for (GroupQueue<BulkStore> &stores : warp.bulkStores)
      stores.retireFirst(stores.issued(), [&](BulkStore &store) {
        if (store.holdsSource)
          undefined("the block exits while the bulk store issued at PTX line {} may still read "
                    "its shared memory",
                    store.line);
        store.finish(shared);
      });
}

std::string Block::describe() const {
  return fmt::format("block ({}, {}, {})", position[0], position[1], position[2]);
}

} // namespace warpsmith::sim
