// atom and red, and redux, which makes the same updates across a warp.

#include "simulator/instructions/Accessor.h"
#include "simulator/instructions/Collective.h"
#include "simulator/instructions/Families.h"
#include "simulator/instructions/Values.h"

namespace warpsmith::sim {

namespace {

/// In the order of their names in `decodeAtomic`.
enum class Update { Add, Min, Max, And, Or, Xor, Increment, Decrement, Exchange, CompareAndSwap };

uint64_t addFloats(Type type, uint64_t a, uint64_t b) {
  if (isPacked(type)) {
    auto half = [&](int shift) {
      return addFloats(elementOf(type), a >> shift, b >> shift) << shift;
    };
    return half(0) | half(16);
  }
  if (const NarrowFloat *format = narrowFormat(type))
    return format->encode(format->decode(a) + format->decode(b));
  if (type == Type::F64)
    return std::bit_cast<uint64_t>(std::bit_cast<double>(a) + std::bit_cast<double>(b));
  return std::bit_cast<uint32_t>(std::bit_cast<float>(uint32_t(a)) +
                                 std::bit_cast<float>(uint32_t(b)));
}

/// On zero-extended bits.
uint64_t apply(Update update, Type type, uint64_t old, uint64_t b, uint64_t c) {
  uint64_t signBit = isSigned(type) ? uint64_t{1} << (bitsOf(type) - 1) : 0;
  switch (update) {
  case Update::Add:
    return isFloat(type) ? addFloats(type, old, b) : old + b;
  case Update::Min:
    return std::min(old ^ signBit, b ^ signBit) ^ signBit;
  case Update::Max:
    return std::max(old ^ signBit, b ^ signBit) ^ signBit;
  case Update::And:
    return old & b;
  case Update::Or:
    return old | b;
  case Update::Xor:
    return old ^ b;
  case Update::Increment:
    return old >= b ? 0 : old + 1;
  case Update::Decrement:
    return old == 0 || old > b ? b : old - 1;
  case Update::Exchange:
    return b;
  default:
    return old == b ? c : old;
  }
}

} // namespace

void decodeAtomic(Decoder &d) {
  d.ignoreOrdering();
  d.ignoreCacheHints();
  d.take("noftz");
  auto update = static_cast<Update>(
      d.expectOneOf({"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"}));
  Type type = d.takeType();
  if (isFloat(type) && update != Update::Add)
    d.unknown();

  // Only atom has a destination ahead of its address.
  size_t first = d.name == "atom";
  Address address = d.address(first, d.takeSpace());
  if (address.space == Space::Global || address.space == Space::Generic)
    d.builder.kernel.hasGlobalAtomics = true;
  Slot b = integerSource(d, first + 1, type);
  Slot c = update == Update::CompareAndSwap ? d.source(first + 2, type) : b;
  Slot result =
      first ? d.destination(d.operand(0), widthOf(type)) : d.builder.temporary(widthOf(type));
  d.emitPerLane([=, size = bytesOf(type)](Warp &warp, int lane) {
    auto get = [&](Slot slot) -> uint64_t {
      return size == 8 ? warp.get<uint64_t>(slot, lane) : warp.get<uint32_t>(slot, lane);
    };
    std::byte *location = Accessor(warp, Access::Write).aligned(address, lane, size);
    uint64_t old = 0;
    std::memcpy(&old, location, size);
    uint64_t updated = apply(update, type, old, get(b), get(c));
    std::memcpy(location, &updated, size);
    size == 8 ? warp.set(result, lane, old) : warp.set(result, lane, static_cast<uint32_t>(old));
  });
}

void decodeWarpReduce(Decoder &d) {
  using enum Update;
  constexpr Update updates[] = {Min, Max, Add, And, Or, Xor};
  d.take("sync");
  Update update = updates[d.expectOneOf({"min", "max", "add", "and", "or", "xor"})];
  Type type = d.expectOneOf({"s32", "u32", "b32"}) == 0 ? Type::S32 : Type::U32;
  Slot value = d.source(1, Type::B32), members = d.source(2, Type::B32);
  Slot result = d.destination(d.operand(0), Width::Word);
  emitCollective(d, members, [=](Warp &warp, Mask lanes) {
    while (lanes) {
      Mask group = warp.get<Mask>(members, std::countr_zero(lanes)) & lanes;
      std::optional<uint32_t> total;
      warp.forEach(group, [&](int lane) {
        uint32_t own = warp.get<uint32_t>(value, lane);
        total = total ? apply(update, type, *total, own, 0) : own;
      });
      warp.forEach(group, [&](int lane) { warp.set(result, lane, *total); });
      lanes &= ~group;
    }
  });
}

} // namespace warpsmith::sim
