// mov, and the instructions that move an address from one state space to another.

#include "simulator/instructions/Families.h"
#include "simulator/instructions/Values.h"
#include "simulator/machine/Cluster.h"

namespace warpsmith::sim {

namespace {

using Kind = ptx::Operand::Kind;
using Operands = std::span<const ptx::Operand>;

Type bitType(int bits) { return bits == 64 ? Type::B64 : Type::B32; }

Slot pack(Decoder &d, Operands parts, int bits) {
  if (parts.size() == 1)
    return d.source(parts[0], bitType(bits));
  Slot low = pack(d, parts.first(parts.size() / 2), bits / 2);
  return joinHalves(d, low, pack(d, parts.last(parts.size() / 2), bits / 2), bits);
}

void unpack(Decoder &d, Operands parts, Slot value, int bits) {
  if (parts.size() == 1)
    return d.assign(parts[0], value, bitType(bits));
  // The high half first: a low half may be `value` itself, which `assign` uses up.
  unpack(d, parts.last(parts.size() / 2), halfOf(d, value, bits, 1), bits / 2);
  unpack(d, parts.first(parts.size() / 2), halfOf(d, value, bits, 0), bits / 2);
}

/// Copies a register that a wgmma may still be writing; the copy is ready when the original is.
bool moveAccumulator(Decoder &d) {
  const ptx::Operand &to = d.operand(0), &from = d.operand(1);
  if (to.kind != Kind::Register || from.kind != Kind::Register ||
      !d.builder.accumulatorIndex(from.index) || d.widthOfOperand(to, Type::B32) != Width::Word)
    return false;
  Slot original = d.builder.slotOf(from.index, /*overwrites=*/false);
  d.compute(cast<uint32_t, uint32_t>, {original});
  d.builder.kernel.code.back().result = d.builder.slotOf(to.index, !d.statement.guard);
  d.emitAction([to = *d.builder.accumulatorIndex(to.index),
                from = *d.builder.accumulatorIndex(from.index)](Warp &warp, Mask) {
    warp.accumulatorReadyAt[to] = warp.accumulatorReadyAt[from];
  });
  return true;
}

Slot asDoubleWord(Decoder &d, Slot value, Type type) {
  return bitsOf(type) == 64 ? value : d.compute(cast<uint64_t, uint32_t>, {value});
}

void assignAddress(Decoder &d, Slot address, Type type) {
  d.assign(0, bitsOf(type) == 64 ? address : d.compute(cast<uint32_t, uint64_t>, {address}), type);
}

} // namespace

void decodeMove(Decoder &d) {
  Type type = d.takeType();
  Operands to = d.elements(0), from = d.elements(1);
  if (!std::has_single_bit(to.size() * from.size()) || std::min(to.size(), from.size()) > 1)
    d.malformed("mov packs or unpacks two or four registers");
  if (to.size() > 1)
    unpack(d, to, d.source(1, type), bitsOf(type));
  else if (from.size() > 1)
    d.assign(0, pack(d, from, bitsOf(type)), type);
  else if (!moveAccumulator(d))
    d.assign(to[0], d.source(from[0], type), type);
}

void decodeConvertAddress(Decoder &d) {
  uint64_t window = windowOf(d.takeSpace());
  if (d.name == "isspacep") {
    Slot expected = d.builder.constant(window, Width::DoubleWord);
    constexpr auto isIn = [](uint64_t address, uint64_t base) {
      return windowOf(spaceOf(address)) == base;
    };
    return d.assign(0, d.compute(lanewise<isIn>, {d.source(1, Type::U64), expected}), Type::Pred);
  }
  Slot offset = d.builder.constant(d.take("to") ? -window : window, Width::DoubleWord);
  Type type = d.takeType();
  Slot address = asDoubleWord(d, d.source(1, type), type);
  assignAddress(
      d, d.compute(lanewise<[](uint64_t a, uint64_t b) { return a + b; }>, {address, offset}),
      type);
}

void decodeMapAddress(Decoder &d) {
  d.require(Feature::Clusters);
  d.takeSpace();
  Type type = d.takeType();
  constexpr auto inBlock = [](uint64_t address, uint8_t rank) {
    return (address & ~(uint64_t{0xFF} << sharedRankShift)) | (rank + uint64_t{1})
                                                                  << sharedRankShift;
  };
  Slot address = asDoubleWord(d, d.source(1, type), type);
  assignAddress(d, d.compute(lanewise<inBlock>, {address, d.source(2, Type::U32)}), type);
}

} // namespace warpsmith::sim
