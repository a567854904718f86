// cp.async: each thread's own copies from global to shared memory, done when it waits for them.

#include "simulator/instructions/Accessor.h"
#include "simulator/instructions/Families.h"
#include "simulator/machine/Cluster.h"

namespace warpsmith::sim {

namespace {

auto finisher(Warp &warp) {
  return [&shared = warp.block.shared](const ThreadCopy &copy) { copy.finish(shared); };
}

void decodeIssue(Decoder &d) {
  d.ignore({"ca", "cg"});
  size_t operands = d.operandCount() - d.take("L2::cache_hint");
  d.ignoreCacheHints();
  Address to = d.address(0, d.takeSpace()), from = d.address(1, d.takeSpace());
  int64_t size = d.literal(2);
  if (to.space != Space::Shared || from.space != Space::Global ||
      (size != 4 && size != 8 && size != 16))
    d.malformed("cp.async copies 4, 8 or 16 bytes from global to shared memory");
  // The fourth operand is the number of bytes to read, or a predicate that says to read none.
  bool isPredicate = operands > 3 && d.widthOfOperand(d.operand(3), Type::U32) == Width::Predicate;
  Slot limit = operands > 3 ? d.source(3, isPredicate ? Type::Pred : Type::U32) : d.word(size);

  d.emitAction([=](Warp &warp, Mask lanes) {
    Accessor accessor(warp, Access::Read);
    warp.forEach(lanes, [&](int lane) {
      uint32_t read =
          isPredicate ? size * !warp.get<bool>(limit, lane) : warp.get<uint32_t>(limit, lane);
      if (read > size)
        undefined("the source size {} exceeds the copy's {} bytes", read, size);
      const std::byte *source = nullptr;
      if (read) {
        checkAlignment(from.at(warp, lane), size);
        source = accessor.global(from.at(warp, lane), read);
      }
      uint64_t offset = locateShared(warp, to, lane, size).offset;
      warp.block.shared.beginThreadCopy(offset, size, warp.line());
      warp.threadCopies[lane].add(
          {source, uint32_t(offset), uint16_t(size), uint16_t(read), warp.line()});
    });
  });
}

void decodeArriveWhenDone(Decoder &d) {
  d.ignore({"arrive", "b64"});
  bool counted = d.take("noinc");
  d.emitPerLane([counted, address = d.address(0, d.takeSpace())](Warp &warp, int lane) {
    MBarrier &barrier = locateBarrier(warp, address, lane);
    if (!counted)
      barrier.expectArrival();
    GroupQueue<ThreadCopy> &copies = warp.threadCopies[lane];
    warp.block.cluster.deliveries.push_back(
        {&warp.block, &barrier, warp.line(), [&, issued = copies.issued()] {
           copies.retireFirst(issued, finisher(warp));
           barrier.arrive(1);
         }});
  });
}

} // namespace

void decodeThreadCopy(Decoder &d) {
  d.require(Feature::CpAsync);
  if (d.take("mbarrier"))
    return decodeArriveWhenDone(d);
  bool all = d.take("wait_all"), commits = all || d.take("commit_group");
  bool waits = all || d.take("wait_group");
  if (!commits && !waits)
    return decodeIssue(d);

  uint32_t pending = waits && !all ? d.literal(0) : 0;
  d.emitPerLane([=](Warp &warp, int lane) {
    GroupQueue<ThreadCopy> &copies = warp.threadCopies[lane];
    if (commits)
      copies.commit();
    if (waits)
      copies.retireGroups(copies.groupsBeforeLast(pending), finisher(warp));
  });
}

} // namespace warpsmith::sim
