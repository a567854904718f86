// The mbarrier instructions.

#include "simulator/instructions/Accessor.h"
#include "simulator/instructions/Families.h"
#include "simulator/machine/Cluster.h"

namespace warpsmith::sim {

namespace {

void decodeArrive(Decoder &d, Space space) {
  bool expectsBytes = d.take("expect_tx");
  if (expectsBytes)
    d.require(Feature::Tma);
  d.take("noComplete");
  Address address = d.address(1, space);
  Slot count = d.operandCount() > 2 ? d.source(2, Type::U32) : d.word(1);
  Slot state = d.destination(d.operand(0), Width::DoubleWord);
  d.emitPerLane([=](Warp &warp, int lane) {
    MBarrier &barrier = locateBarrier(warp, address, lane);
    uint32_t amount = warp.get<uint32_t>(count, lane);
    warp.set(state, lane, barrier.completedPhases());
    if (expectsBytes)
      barrier.expectBytes(amount);
    barrier.arrive(expectsBytes ? 1 : amount);
    warp.block.cluster.noteProgress();
    // Yield, so that a buffer that is released too early is reused at once and the race shows.
    warp.yield();
  });
}

/// A failed test suspends its path, since the kernel would only test again.
void decodeTest(Decoder &d, Space space) {
  bool byParity = d.take("parity");
  Address address = d.address(1, space);
  Slot phase = d.source(2, byParity ? Type::U32 : Type::B64);
  Slot result = d.destination(d.operand(0), Width::Predicate);
  d.emitAction([=](Warp &warp, Mask lanes) {
    const MBarrier *barrier = nullptr, *awaited = nullptr;
    uint64_t lastAddress = 0;
    Mask done = 0;
    warp.forEach(lanes, [&](int lane) {
      if (uint64_t at = address.at(warp, lane); !barrier || at != lastAddress) {
        barrier = &locateBarrier(warp, address, lane);
        lastAddress = at;
      }
      if (byParity ? barrier->hasCompleted(warp.get<uint32_t>(phase, lane))
                   : barrier->completedPhases() > warp.get<uint64_t>(phase, lane))
        done |= Mask{1} << lane;
      else
        awaited = barrier;
    });
    warp.setPredicate(result, done, lanes);
    if (awaited)
      warp.suspend(lanes & ~done, {.kind = Wait::Kind::Poll,
                                   .isOver =
                                       [awaited, seen = awaited->completedPhases()] {
                                         return awaited->completedPhases() != seen;
                                       },
                                   .describe = [awaited] { return "the " + awaited->describe(); },
                                   .barrier = awaited});
  });
}

} // namespace

void decodeMBarrier(Decoder &d) {
  enum Verb { Arrive, TestWait, TryWait, Init, Invalidate, ExpectBytes, CompleteBytes };
  d.ignoreOrdering();
  d.take("b64");
  Space space = d.takeSpace();
  int verb = d.expectOneOf(
      {"arrive", "test_wait", "try_wait", "init", "inval", "expect_tx", "complete_tx"});
  if (verb == TryWait || verb >= ExpectBytes)
    d.require(Feature::Tma);
  if (verb == Arrive)
    return decodeArrive(d, space);
  if (verb == TestWait || verb == TryWait)
    return decodeTest(d, space);

  Address address = d.address(0, space);
  Slot count = verb == Invalidate ? d.word(0) : d.source(1, Type::U32);
  d.emitPerLane([=](Warp &warp, int lane) {
    auto [block, offset] = locateShared(warp, address, lane, 8);
    uint32_t amount = warp.get<uint32_t>(count, lane);
    if (verb == Init)
      block.shared.initBarrier(offset, amount, warp.line());
    else if (verb == Invalidate)
      block.shared.invalidateBarrier(offset);
    else if (verb == ExpectBytes)
      block.shared.barrier(offset).expectBytes(amount);
    else
      block.shared.barrier(offset).completeBytes(amount);
  });
}

} // namespace warpsmith::sim
