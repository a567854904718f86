// tcgen05: allocation, loads, stores, copies, commits and fences. Tcgen05Mma.cpp has the product.

#include "simulator/instructions/Tcgen05.h"

#include "simulator/instructions/Accessor.h"
#include "simulator/instructions/Collective.h"
#include "simulator/instructions/Families.h"
#include "simulator/instructions/Tcgen05Descriptors.h"
#include "simulator/machine/Cluster.h"

namespace warpsmith::sim {

namespace {

using Move = TensorMemory::Move;

/// A pair allocates and frees together, with one warp of each block.
void meetGroup(Warp &warp, unsigned groupSize) {
  unsigned meetings = ++warp.block.tensorMemory.meetings;
  warp.block.cluster.noteProgress();
  for (Block *block : groupOf(warp.block, groupSize))
    if (block->tensorMemory.meetings < meetings)
      warp.suspend(allLanes,
                   {.kind = Wait::Kind::Event,
                    .isOver = [=] { return block->tensorMemory.meetings >= meetings; },
                    .describe = [] { return "the other block of its pair to do the same"; }});
}

void decodeAllocate(Decoder &d, unsigned groupSize) {
  d.expectOneOf({"b32"});
  Address slot = d.address(0, d.takeSpace());
  emitOnFullWarp(d, [=, width = d.source(1, Type::U32)](Warp &warp) {
    uint32_t address = warp.block.tensorMemory.allocate(
        warp.uniform<uint32_t>(width, allLanes, "the number of columns"), warp.line());
    auto [block, offset] = locateShared(warp, slot, 0, sizeof address);
    std::memcpy(block.shared.write(offset, sizeof address, warp.line()), &address, sizeof address);
    meetGroup(warp, groupSize);
  });
}

void decodeFree(Decoder &d, unsigned groupSize) {
  d.expectOneOf({"b32"});
  emitOnFullWarp(d, [=, address = d.source(0, Type::B32),
                     width = d.source(1, Type::U32)](Warp &warp) {
    warp.block.tensorMemory.free(warp.index,
                                 warp.uniform<uint32_t>(address, allLanes, "the address"),
                                 warp.uniform<uint32_t>(width, allLanes, "the number of columns"));
    meetGroup(warp, groupSize);
  });
}

/// The arrival comes when the thread's products so far have finished, which is as late as can be.
void decodeCommit(Decoder &d, unsigned groupSize) {
  d.expectOneOf({"mbarrier::arrive::one"});
  d.expectOneOf({"b64"});
  Address address = d.address(0, d.takeSpace());
  std::optional<Slot> receivers;
  if (d.take("multicast::cluster"))
    receivers = d.source(1, Type::B16);
  d.emitPerLane([=](Warp &warp, int lane) {
    // Triton passes a shared address where the PTX ISA asks for a generic one.
    Address barrierAt = address;
    if (address.at(warp, lane) >> sharedRankShift == 0)
      barrierAt.space = Space::Shared;
    auto [owner, offset] = locateShared(warp, barrierAt, lane, 8);
    uint32_t thread = threadInPair(warp, lane);
    size_t count = warp.block.tensorMemory.productsIssuedBy(thread);
    uint32_t ranks = receivers ? warp.get<uint32_t>(*receivers, lane) & 0xFFFF : 1 << owner.rank;
    for (; ranks; ranks &= ranks - 1) {
      Block &receiver = warp.block.peer(std::countr_zero(ranks));
      MBarrier &barrier = receiver.shared.barrier(offset);
      auto complete = [=, &barrier, group = groupOf(warp.block, groupSize)] {
        for (Block *block : group)
          block->tensorMemory.finishProducts(thread, count, block->shared);
        barrier.arrive(1);
      };
      receiver.cluster.deliveries.push_back({&receiver, &barrier, warp.line(), complete, "commit"});
    }
  });
}

/// A load or a store. Its shape is repeated along the columns.
struct Transfer {
  enum Shape { Lanes32, Bits64, Bits128, Bits256, TwoHalves } shape;
  Move move;
  uint32_t repeats;
  Address address;
  /// The columns from the first 16 threads' part to the others'.
  uint32_t secondHalf = 0;
  std::vector<Slot> registers;

  uint32_t registersPerRepeat() const { return shape == Bits256 ? 4 : shape == Bits128 ? 2 : 1; }
  uint32_t columnsPerRepeat() const {
    return shape == Lanes32 || shape == TwoHalves ? 1 : 2 * registersPerRepeat();
  }

  /// The lane and column of register `index` of `thread`, within one repeat.
  std::pair<uint32_t, uint32_t> placeOf(uint32_t thread, uint32_t index) const {
    switch (shape) {
    case Lanes32:
      return {thread, 0};
    case Bits64:
      return {thread / 4 + thread % 2 * 8, thread / 2 % 2};
    case Bits128:
      return {thread / 4 + index * 8, thread % 4};
    case Bits256:
      return {thread / 4 + index / 2 * 8, thread % 4 * 2 + index % 2};
    default:
      return {thread % 16, thread / 16 * secondHalf};
    }
  }

  void operator()(Warp &warp) const {
    TensorMemory &memory = warp.block.tensorMemory;
    uint32_t at = warp.uniform<uint32_t>(address.base, allLanes, "the address") + address.offset;
    uint32_t lane = at >> 16, column = at & 0xFFFF, width = repeats * columnsPerRepeat();
    memory.beginMove(warp.index, move, {lane, column, width}, warp.line());
    if (shape == Lanes32)
      memory.beginMove(warp.index, move, {lane + TensorMemory::bandLanes, column, width},
                       warp.line());
    if (shape == TwoHalves && secondHalf)
      memory.beginMove(warp.index, move, {lane, column + secondHalf, width}, warp.line());

    // A load's registers may be used before its wait; only the memory stays held.
    for (uint32_t index = 0; index < registers.size(); ++index) {
      uint32_t first = column + index / registersPerRepeat() * columnsPerRepeat();
      for (uint32_t thread = 0; thread < warpSize; ++thread) {
        auto [down, across] = placeOf(thread, index % registersPerRepeat());
        uint32_t &word = memory.at(lane + down, first + across);
        if (move == Move::Load)
          warp.set(registers[index], thread, word);
        else
          word = warp.get<uint32_t>(registers[index], thread);
      }
    }
  }
};

void decodeTransfer(Decoder &d, Move move) {
  d.expectOneOf({"b32"});
  bool isLoad = move == Move::Load;
  Transfer transfer{.shape = static_cast<Transfer::Shape>(
                        d.expectOneOf({"32x32b", "16x64b", "16x128b", "16x256b", "16x32bx2"})),
                    .move = move,
                    .repeats =
                        1u << d.expectOneOf({"x1", "x2", "x4", "x8", "x16", "x32", "x64", "x128"}),
                    .address = takeTensorAddress(d, isLoad ? 1 : 0)};
  bool hasHalves = transfer.shape == Transfer::TwoHalves;
  if (hasHalves)
    transfer.secondHalf = d.literal(isLoad ? 2 : 1) & 0xFFFF;
  size_t count = transfer.repeats * transfer.registersPerRepeat();
  if (count > 128)
    d.unknown();
  transfer.registers = isLoad ? d.destinationWords(0, count) : d.sourceWords(1 + hasHalves, count);
  emitOnFullWarp(d, std::move(transfer));
}

/// Each block copies 32 rows of 16 bytes from its own shared memory into all four of its quarters.
void decodeCopy(Decoder &d, unsigned groupSize) {
  d.expectOneOf({"32x128b"});
  d.expectOneOf({"warpx4"});
  d.emitPerLane([=, to = takeTensorAddress(d, 0), from = d.source(1, Type::B64)](Warp &warp,
                                                                                 int lane) {
    constexpr uint32_t width = coreRowBytes / sizeof(uint32_t);
    SharedMatrix source = matrixOf("the source", warp.get<uint64_t>(from, lane), false);
    uint32_t column = to.at(warp, lane);
    for (Block *block : groupOf(warp.block, groupSize)) {
      TensorMemory::Product copy{{threadInPair(warp, lane)}, allLanesOf(column, width, "a copy")};
      std::array<Core, warpSize / coreRows> cores;
      for (uint32_t index = 0; index < cores.size(); ++index)
        cores[index] = source.read(block->shared, warp.line(), index, 0, copy.factors);
      block->tensorMemory.beginProduct(warp.block.tensorMemory, warp.index, copy, warp.line());
      for (uint32_t row = 0; row < TensorMemory::lanes; ++row)
        std::memcpy(&block->tensorMemory.at(row, column),
                    &cores[row % warpSize / coreRows][row % coreRows], coreRowBytes);
    }
  });
}

void decodeWait(Decoder &d, Move move) {
  emitOnFullWarp(d, [move](Warp &warp) { warp.block.tensorMemory.finishMoves(warp.index, move); });
}

} // namespace

std::vector<Block *> groupOf(Block &block, unsigned size) {
  block.tensorMemory.useGroupsOf(size);
  if (size == 1)
    return {&block};
  return {&block.peer(block.rank & ~1u), &block.peer(block.rank | 1)};
}

std::vector<TensorMemory::Strip> allLanesOf(uint32_t address, uint32_t width, const char *what) {
  if (address >> 16)
    fault(CUDA_ERROR_MISALIGNED_ADDRESS, "{} cannot start at lane {}", what, address >> 16);
  std::vector<TensorMemory::Strip> strips;
  for (uint32_t lane = 0; lane < TensorMemory::lanes; lane += TensorMemory::bandLanes)
    strips.push_back({lane, address, width});
  return strips;
}

Address takeTensorAddress(Decoder &d, size_t index) {
  Address address = d.address(index, Space::Generic);
  if (address.isWide)
    d.malformed("an address in tensor memory is a 32-bit register");
  return address;
}

void decodeTcgen05(Decoder &d) {
  d.require(Feature::Tcgen05);
  if (std::optional<int> isStore = d.takeOneOf({"ld", "st"}))
    return decodeTransfer(d, *isStore ? Move::Store : Move::Load);
  if (std::optional<int> isStore = d.takeOneOf({"wait::ld", "wait::st"}))
    return decodeWait(d, *isStore ? Move::Store : Move::Load);
  if (d.take("fence::before_thread_sync"))
    return d.emitAction(
        [](Warp &warp, Mask) { warp.block.tensorMemory.fenceBeforeSync(warp.index); });
  if (d.take("fence::after_thread_sync"))
    return d.emitAction(
        [](Warp &warp, Mask) { warp.block.tensorMemory.fenceAfterSync(warp.index); });

  enum Verb { Allocate, Free, Commit, Copy, Multiply, Relinquish };
  unsigned groupSize = d.expectOneOf({"cta_group::1", "cta_group::2"}) + 1;
  switch (d.expectOneOf({"alloc", "dealloc", "commit", "cp", "mma", "relinquish_alloc_permit"})) {
  case Allocate:
    return decodeAllocate(d, groupSize);
  case Free:
    return decodeFree(d, groupSize);
  case Commit:
    return decodeCommit(d, groupSize);
  case Copy:
    return decodeCopy(d, groupSize);
  case Multiply:
    return decodeTcgen05Mma(d, groupSize);
  default:
    emitOnFullWarp(d, [](Warp &warp) { warp.block.tensorMemory.relinquish(); });
  }
}

} // namespace warpsmith::sim
