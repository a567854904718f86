// Moves, and the integer instructions that only rearrange or clear whole halves of 16 bits.

#include "compiler/retarget/trace/Rules.h"

namespace warpsmith::retarget {

using Sources = llvm::ArrayRef<Value>;

static Value mangled(Terms &terms, Sources sources) {
  return Value::ofUnknown(unknownFrom(terms, sources, "works on the bits of a tensor's data"));
}

/// `count` halves of `from`, starting at `first`. Those outside its `halves` are zero.
static Value extract(const Value &from, int halves, int first, int count) {
  Value result;
  for (int half = 0; half < count; ++half)
    if (first + half >= 0 && first + half < halves)
      result.setHalf(half, from, first + half);
  return result;
}

static Rule findMove(const Site &site) {
  int halves = std::max(bitsOf(site.types[0]) / 16, 1);
  int resultCount = site.operands(0).size(), sourceCount = site.operands(1).size();
  if (halves % resultCount != 0 || halves % sourceCount != 0)
    return nullptr;
  return [=](BlockTrace &, Sources sources, Value *results) {
    int inResult = halves / resultCount, inSource = halves / sourceCount;
    for (int half = 0; half < halves; ++half)
      results[half / inResult].setHalf(half % inResult, sources[half / inSource], half % inSource);
  };
}

static Rule findConversion(const Site &site) {
  sim::Type to = site.types.front(), from = site.types.back();
  int kept = std::min(bitsOf(to), bitsOf(from)) / 16;
  if (isFloat(to) || isFloat(from) || isSigned(to) || isSigned(from) || !kept)
    return nullptr;
  return [kept](BlockTrace &, Sources sources, Value *results) {
    results[0] = extract(sources[0], kept, 0, kept);
  };
}

static Rule findShift(const Site &site) {
  if (isSigned(site.types[0]))
    return nullptr;
  return [halves = bitsOf(site.types[0]) / 16, direction = site.name == "shl" ? -1 : 1](
             BlockTrace &block, Sources sources, Value *results) {
    auto count = static_cast<uint32_t>(sources[1].bits);
    results[0] = sources[1].isData() || count % 16 != 0
                     ? mangled(block.terms, sources)
                     : extract(sources[0], halves, direction * int(count / 16), halves);
  };
}

static void permute(BlockTrace &block, Sources sources, Value *results) {
  for (int half = 0; half < 2; ++half) {
    // A half is moved whole if its two selectors are 2n and 2n + 1.
    uint8_t selectors = sources[2].bits >> 8 * half, from = selectors >> 1 & 3;
    if (sources[2].isData() || selectors != from * 0x22 + 0x10)
      results[0].setHalf(half, mangled(block.terms, sources), 0);
    else
      results[0].setHalf(half, sources[from / 2], from % 2);
  }
}

/// The truth table of lop3, in which `a` is 0xF0, `b` is 0xCC and `c` is 0xAA.
static uint16_t lookUp(uint8_t table, const std::array<uint16_t, 3> &x) {
  uint16_t result = 0;
  for (int row = 0; row < 8; ++row)
    if (table >> row & 1)
      result |= (row & 4 ? x[0] : ~x[0]) & (row & 2 ? x[1] : ~x[1]) & (row & 1 ? x[2] : ~x[2]);
  return result;
}

/// One half of a bitwise function. It may pass on or ignore one operand that is data.
static Value combineHalves(Terms &terms, uint8_t table, Sources sources, int half) {
  std::array<uint16_t, 3> withZeros{}, withOnes{};
  llvm::SmallVector<Tag, 3> data;
  for (size_t index = 0; index < sources.size(); ++index) {
    Tag tag = sources[index].tags[half];
    withZeros[index] = tag ? 0 : sources[index].halfBits(half);
    withOnes[index] = tag ? 0xFFFF : withZeros[index];
    if (tag)
      data.push_back(tag);
  }
  uint16_t ifZeros = lookUp(table, withZeros), ifOnes = lookUp(table, withOnes);
  if (data.size() <= 1 && ifZeros == ifOnes)
    return {ifZeros};
  if (data.size() == 1 && ifZeros == 0 && ifOnes == 0xFFFF)
    return {.tags = {data.front()}};
  return mangled(terms, sources);
}

static Rule findBitwise(const Site &site) {
  std::optional<uint8_t> table;
  if (site.name == "and" || site.name == "or")
    table = site.name == "and" ? 0xF0 & 0xCC : 0xF0 | 0xCC;
  else if (site.name == "lop3" && site.operands(4)[0].kind == Operand::Kind::Literal)
    table = site.operands(4)[0].literal;
  if (!table)
    return nullptr;
  return [table = *table, halves = bitsOf(site.types[0]) / 16](BlockTrace &block, Sources sources,
                                                               Value *results) {
    for (int half = 0; half < halves; ++half)
      results[0].setHalf(half, combineHalves(block.terms, table, sources.take_front(3), half), 0);
  };
}

Rule findBitRule(const Site &site) {
  if (site.types.empty() || !site.hasOnly({}))
    return nullptr;
  if (site.name == "mov")
    return findMove(site);
  if (site.name == "cvt")
    return findConversion(site);
  if (site.name == "shl" || site.name == "shr")
    return findShift(site);
  return site.name == "prmt" ? permute : findBitwise(site);
}

} // namespace warpsmith::retarget
