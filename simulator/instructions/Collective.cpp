// Exchanges between the lanes of a warp.

#include "simulator/instructions/Collective.h"

#include "simulator/instructions/Families.h"
#include "simulator/instructions/Shuffle.h"

namespace warpsmith::sim {

void checkMembers(Warp &warp, Slot members, Mask lanes) {
  warp.forEach(lanes, [&](int lane) {
    if (Mask own = warp.get<Mask>(members, lane); !(own >> lane & 1))
      undefined("the lane is not in its own member mask, {:#010x}", own);
  });
}

std::optional<int> shuffleSource(int mode, int lane, int operand, uint32_t control) {
  int segment = control >> 8 & 31;
  int first = lane & segment, limit = first | (control & 31 & ~segment);
  int from = mode == Up          ? lane - operand
             : mode == Down      ? lane + operand
             : mode == Butterfly ? lane ^ operand
                                 : first | (operand & ~segment);
  return (mode == Up ? from >= limit : from <= limit) ? std::optional(from) : std::nullopt;
}

void decodeShuffle(Decoder &d) {
  d.ignore({"sync", "b32"});
  int mode = d.expectOneOf({"up", "down", "bfly", "idx"});
  Slot value = d.source(1, Type::B32), operand = d.source(2, Type::B32);
  Slot control = d.source(3, Type::B32), members = d.source(4, Type::B32);
  std::span<const ptx::Operand> results = d.elements(0);
  Slot result = d.destination(d.elements(0, results.size() == 2 ? 2 : 1)[0], Width::Word);
  Slot inRange = results.size() == 2 ? d.destination(results[1], Width::Predicate)
                                     : d.builder.temporary(Width::Predicate);
  emitCollective(d, members, [=](Warp &warp, Mask lanes) {
    Lanes<uint32_t> values;
    std::memcpy(values.data(), warp.row(value), sizeof values);
    Mask found = 0;
    warp.forEach(lanes, [&](int lane) {
      std::optional<int> from = shuffleSource(mode, lane, warp.get<uint32_t>(operand, lane) & 31,
                                              warp.get<uint32_t>(control, lane));
      found |= Mask{from.has_value()} << lane;
      int source = from.value_or(lane);
      warp.set(result, lane, lanes >> source & 1 ? values[source] : poisonWord);
    });
    warp.setPredicate(inRange, found, lanes);
  });
}

void decodeVote(Decoder &d) {
  enum Mode { All, Any, Uniform, Ballot };
  d.take("sync");
  int mode = d.expectOneOf({"all", "any", "uni", "ballot"});
  d.takeType();
  Slot predicate = d.source(1, Type::Pred), members = d.source(2, Type::B32);
  Slot result = d.destination(d.operand(0), mode == Ballot ? Width::Word : Width::Predicate);
  emitCollective(d, members, [=](Warp &warp, Mask lanes) {
    Mask votes = *warp.row(predicate);
    warp.forEach(lanes, [&](int lane) {
      Mask voters = warp.get<Mask>(members, lane) & lanes, yes = votes & voters;
      if (mode == Ballot)
        warp.set(result, lane, yes);
      else
        warp.set(result, lane, mode == Any ? yes != 0 : yes == voters || (mode == Uniform && !yes));
    });
  });
}

void decodeElect(Decoder &d) {
  d.require(Feature::ElectSync);
  d.take("sync");
  Slot members = d.source(1, Type::B32);
  Slot leader = d.destination(d.elements(0, 2)[0], Width::Word);
  Slot isLeader = d.destination(d.elements(0)[1], Width::Predicate);
  emitCollective(d, members, [=](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](int lane) {
      int elected = std::countr_zero(warp.get<Mask>(members, lane) & lanes);
      warp.set(leader, lane, elected);
      warp.set(isLeader, lane, lane == elected);
    });
  });
}

void decodeActiveMask(Decoder &d) {
  d.take("b32");
  d.emitAction([result = d.destination(d.operand(0), Width::Word)](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](int lane) { warp.set(result, lane, lanes); });
  });
}

} // namespace warpsmith::sim
