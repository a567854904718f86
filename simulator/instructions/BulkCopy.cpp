// cp.async.bulk, plain and through a tensor map (TMA).

#include "simulator/instructions/Accessor.h"
#include "simulator/instructions/Families.h"
#include "simulator/machine/Cluster.h"
#include "simulator/machine/TensorMap.h"

namespace warpsmith::sim {

namespace {

constexpr uint32_t chunkBytes = 16;

/// One side of a copy, as a dense box, and the layout that it takes in shared memory.
struct Tile {
  GlobalBox box;
  uint32_t swizzleSpan = chunkBytes;
  uint32_t alignment = chunkBytes;
  std::byte fill{0};
};

/// The operands that name the global side: an address and a size, or a map and coordinates.
struct GlobalOperand {
  Address address;
  Slot size = 0;
  std::vector<Slot> coordinates;
  /// Only a load in im2col mode has these.
  std::vector<Slot> offsets;

  Tile locate(Warp &warp, int lane, Access access) const {
    uint64_t at = address.at(warp, lane);
    if (coordinates.empty()) {
      uint32_t bytes = checkedSize(warp, lane);
      checkAlignment(at, chunkBytes);
      return {.box = {bytes, {{Accessor(warp, access).global(at, bytes), 0, bytes}}}};
    }
    if (spaceOf(at) == Space::Local || spaceOf(at) == Space::SharedCluster)
      fault(CUDA_ERROR_ILLEGAL_ADDRESS,
            "a tensor map must be a grid constant, or in global or constant memory");
    checkAlignment(at, 64);
    TensorMap map = TensorMap::decode(
        Accessor(warp, Access::Read).anywhere(address.space, at, lane, sizeof(CUtensorMap)));
    if (map.rank != coordinates.size())
      fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the tensor map has rank {}", map.rank);
    if (map.isIm2col == offsets.empty())
      fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the tensor map is encoded for {} mode",
            map.isIm2col ? "im2col" : "tiled");
    TensorMap::Coordinates corner{};
    for (size_t axis = 0; axis < coordinates.size(); ++axis)
      corner[axis] = warp.get<int32_t>(coordinates[axis], lane);
    TensorMap::Offsets tap{};
    for (size_t axis = 0; axis < offsets.size(); ++axis)
      tap[axis] = warp.get<uint32_t>(offsets[axis], lane) & 0xFFFF;
    return {map.locateBox(corner, tap, warp.block, access), map.swizzleSpan, 128,
            std::byte(map.fillsWithNan ? poisonByte : 0)};
  }

  uint32_t checkedSize(const Warp &warp, int lane) const {
    uint32_t bytes = warp.get<uint32_t>(size, lane);
    if (bytes % chunkBytes != 0)
      undefined("the size of a bulk copy must be a multiple of 16, not {}", bytes);
    return bytes;
  }
};

GlobalOperand takeGlobalOperand(Decoder &d, size_t index, Space space, size_t rank) {
  if (rank == 0)
    return {d.address(index, space), d.source(2, Type::U32)};
  GlobalOperand global{d.address(index, Space::Generic)};
  const std::vector<ptx::Operand> &parts = d.operand(index).elements;
  if (parts.size() != 2 || parts[1].elements.size() != rank)
    d.malformed(fmt::format("expected a tensor map and {} coordinates", rank));
  for (const ptx::Operand &coordinate : parts[1].elements)
    global.coordinates.push_back(d.source(coordinate, Type::S32));
  return global;
}

void land(const Tile &tile, SharedMemory &shared, uint32_t offset) {
  std::vector<std::byte> dense(tile.box.size, tile.fill);
  for (const GlobalBox::Run &run : tile.box.runs)
    std::memcpy(&dense[run.offset], run.global, run.size);
  std::byte *origin = shared.endAsyncWrite(offset, tile.box.size) - offset;
  for (uint32_t chunk = 0; chunk < dense.size(); chunk += chunkBytes)
    std::memcpy(origin + swizzle(offset + chunk, tile.swizzleSpan), &dense[chunk], chunkBytes);
}

/// Starts a write of `size` bytes that `write` carries out once its barrier is waited for.
void sendTo(Warp &warp, Block &block, uint64_t offset, uint32_t size, uint64_t barrierOffset,
            std::function<void()> write) {
  MBarrier &barrier = block.shared.barrier(barrierOffset);
  block.shared.beginAsyncWrite(offset, size, warp.line());
  block.cluster.deliveries.push_back(
      {&block, &barrier, warp.line(), [&barrier, size, write = std::move(write)] {
         write();
         barrier.completeBytes(size);
       }});
}

void decodeLoad(Decoder &d, Space toSpace, size_t rank) {
  GlobalOperand from = takeGlobalOperand(d, 1, Space::Global, rank);
  size_t barrierOperand = rank ? 2 : 3;
  Address to = d.address(0, toSpace), barrier = d.address(barrierOperand, toSpace);
  size_t next = barrierOperand + 1;
  if (rank >= 3 && d.take("im2col"))
    for (const ptx::Operand &offset : d.elements(next++, rank - 2))
      from.offsets.push_back(d.source(offset, Type::B16));
  std::optional<Slot> receivers;
  if (d.take("multicast::cluster"))
    receivers = d.source(next, Type::B16);

  d.emitPerLane([=](Warp &warp, int lane) {
    auto tile = std::make_shared<const Tile>(from.locate(warp, lane, Access::Read));
    auto [owner, offset] = locateShared(warp, to, lane, tile->alignment);
    auto [barrierOwner, barrierOffset] = locateShared(warp, barrier, lane, 8);
    if (!receivers && &owner != &barrierOwner)
      undefined("the mbarrier is not in the block that receives the copy");
    uint32_t ranks = receivers ? warp.get<uint32_t>(*receivers, lane) & 0xFFFF : 1 << owner.rank;
    for (; ranks; ranks &= ranks - 1) {
      Block &block = warp.block.peer(std::countr_zero(ranks));
      sendTo(warp, block, offset, tile->box.size, barrierOffset,
             [tile, &block, offset] { land(*tile, block.shared, offset); });
    }
  });
}

void decodeCopyToPeer(Decoder &d) {
  GlobalOperand from = takeGlobalOperand(d, 1, Space::Shared, 0);
  Address to = d.address(0, Space::SharedCluster), barrier = d.address(3, Space::SharedCluster);
  d.emitPerLane([=](Warp &warp, int lane) {
    uint32_t size = from.checkedSize(warp, lane);
    uint64_t sourceOffset = locateShared(warp, from.address, lane, chunkBytes).offset;
    auto [peer, offset] = locateShared(warp, to, lane, chunkBytes);
    const std::byte *source = warp.block.shared.beginAsyncRead(sourceOffset, size, warp.line());
    sendTo(warp, peer, offset, size, locateShared(warp, barrier, lane, 8).offset,
           [=, &peer, rank = warp.block.rank] {
             std::memcpy(peer.shared.endAsyncWrite(offset, size), source, size);
             peer.peer(rank).shared.endAsyncRead(sourceOffset, size);
           });
  });
}

void decodeStore(Decoder &d, size_t rank) {
  GlobalOperand to = takeGlobalOperand(d, 0, Space::Global, rank);
  d.emitPerLane([to, from = d.address(1, Space::Shared)](Warp &warp, int lane) {
    Tile tile = to.locate(warp, lane, Access::Write);
    uint32_t offset = locateShared(warp, from, lane, tile.alignment).offset;
    // Nothing may change the source until the wait, so it can be read now.
    const std::byte *origin =
        warp.block.shared.beginAsyncRead(offset, tile.box.size, warp.line()) - offset;
    std::vector<std::byte> dense(tile.box.size);
    for (uint32_t chunk = 0; chunk < dense.size(); chunk += chunkBytes)
      std::memcpy(&dense[chunk], origin + swizzle(offset + chunk, tile.swizzleSpan), chunkBytes);
    warp.bulkStores[lane].add({std::move(tile.box), std::move(dense), offset, warp.line()});
  });
}

void finishStores(Warp &warp, int lane, uint32_t pending, bool onlyReads) {
  GroupQueue<BulkStore> &stores = warp.bulkStores[lane];
  uint32_t groups = stores.groupsBeforeLast(pending);
  SharedMemory &shared = warp.block.shared;
  if (!onlyReads)
    return stores.retireGroups(groups, [&](BulkStore &store) { store.finish(shared); });
  for (auto &[group, store] : stores.pending())
    if (group < groups)
      store.release(shared);
}

void decodeWait(Decoder &d) {
  d.emitAction([pending = d.literal(0), onlyReads = d.take("read")](Warp &warp, Mask lanes) {
    warp.suspend(lanes, {.kind = Wait::Kind::Late, .onResume = [=, &warp] {
                           warp.forEach(lanes, [&](int lane) {
                             finishStores(warp, lane, pending, onlyReads);
                           });
                         }});
  });
}

} // namespace

void decodeBulkCopy(Decoder &d) {
  d.require(Feature::Tma);
  if (d.take("commit_group"))
    return d.emitPerLane([](Warp &warp, int lane) { warp.bulkStores[lane].commit(); });
  if (d.take("wait_group"))
    return decodeWait(d);

  d.ignore({"tile", "L2::cache_hint"});
  size_t rank = d.take("tensor") ? d.expectOneOf({"1d", "2d", "3d", "4d", "5d"}) + 1 : 0;
  if (d.take("prefetch"))
    return d.ignore({"L2", "global"});
  Space to = d.takeSpace(), from = d.takeSpace();
  if (to == Space::Global && from == Space::Shared && d.take("bulk_group"))
    return decodeStore(d, rank);
  d.expectOneOf({"mbarrier::complete_tx::bytes"});
  if (from == Space::Global && (to == Space::Shared || to == Space::SharedCluster))
    return decodeLoad(d, to, rank);
  if (from != Space::Shared || to != Space::SharedCluster || rank)
    d.unknown();
  decodeCopyToPeer(d);
}

} // namespace warpsmith::sim
