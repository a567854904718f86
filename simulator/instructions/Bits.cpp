// Logic, shifts, bit fields and byte permutes.

#include "simulator/instructions/Families.h"
#include "simulator/instructions/Values.h"

namespace warpsmith::sim {

namespace {

template <typename T>
constexpr uint32_t bitsIn = 8 * sizeof(T);

// clang-format off
template <typename T> T bitAnd(T a, T b) { return a & b; }
template <typename T> T bitOr(T a, T b) { return a | b; }
template <typename T> T bitXor(T a, T b) { return a ^ b; }
template <typename T> T bitNot(T a) { return ~a; }
template <typename T> uint32_t countOnes(T a) { return std::popcount(a); }
template <typename T> uint32_t countLeadingZeros(T a) { return std::countl_zero(a); }
// clang-format on

uint32_t lookUp3(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
  uint32_t result = 0;
  for (int row = 0; row < 8; ++row)
    result |= -(table >> row & 1) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return result;
}

template <typename T>
T shiftLeft(T a, uint32_t count) {
  return count < bitsIn<T> ? a << count : 0;
}

template <typename T>
T shiftRight(T a, uint32_t count) {
  if (std::is_signed_v<T>)
    count = std::min(count, bitsIn<T> - 1);
  return count < bitsIn<T> ? a >> count : 0;
}

template <typename T>
T lowOnes(uint32_t count) {
  return shiftLeft<T>(1, count) - 1;
}

template <typename T>
T extractField(T a, uint8_t position, uint8_t length) {
  using Unsigned = std::make_unsigned_t<T>;
  if (length == 0)
    return 0;
  uint32_t unused = bitsIn<T> - std::min<uint32_t>(length, bitsIn<T>);
  return T(Unsigned(shiftRight(a, position)) << unused) >> unused;
}

template <typename T>
T insertField(T field, T into, uint8_t position, uint8_t length) {
  T mask = shiftLeft(lowOnes<T>(length), position);
  return (into & ~mask) | (shiftLeft(field, position) & mask);
}

template <typename T>
uint32_t findMostSignificant(T a) {
  return std::bit_width(
             std::make_unsigned_t<T>(std::is_signed_v<T> && a >> (bitsIn<T> - 1) ? ~a : a)) -
         1;
}

template <typename T>
T reverseBits(T a) {
  T reversed = 0;
  for (uint32_t bit = 0; bit < bitsIn<T>; ++bit, a >>= 1)
    reversed = reversed << 1 | (a & 1);
  return reversed;
}

uint32_t permuteBytes(uint32_t low, uint32_t high, uint32_t selectors) {
  uint64_t bytes = low | uint64_t{high} << 32;
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    auto byte = static_cast<int8_t>(bytes >> 8 * (selectors & 7));
    result |= uint32_t{static_cast<uint8_t>(selectors & 8 ? byte >> 7 : byte)} << 8 * i;
  }
  return result;
}

/// A bit count as `.clamp` or `.wrap` has it.
Slot limitedCount(Decoder &d, size_t index, bool wraps) {
  return d.compute(wraps ? lanewise<[](uint32_t count) { return count & 31; }>
                         : lanewise<[](uint32_t count) { return std::min(count, 32u); }>,
                   {d.source(index, Type::U32)});
}

} // namespace

void decodeLogic(Decoder &d) {
  Type type = d.takeType();
  bool isPredicate = type == Type::Pred;
  Slot a = d.source(1, type);
  if (d.name == "not")
    return d.assign(0, d.compute(isPredicate ? logicalNot : FOR_BITS(type, bitNot), {a}), type);
  Slot b = d.source(2, type);
  if (d.name == "lop3")
    return d.assign(0, d.compute(lanewise<lookUp3>, {a, b, d.source(3, type), d.source(4, type)}),
                    Type::B32);
  Operation operation = d.name == "and"  ? (isPredicate ? logicalAnd : FOR_BITS(type, bitAnd))
                        : d.name == "or" ? (isPredicate ? logicalOr : FOR_BITS(type, bitOr))
                                         : (isPredicate ? logicalXor : FOR_BITS(type, bitXor));
  d.assign(0, d.compute(operation, {a, b}), type);
}

void decodeShift(Decoder &d) {
  Type type = d.takeType();
  Slot a = integerSource(d, 1, type);
  if (d.name != "shf") {
    Operation shift = d.name == "shl" ? FOR_BITS(type, shiftLeft) : FOR_INTEGER(type, shiftRight);
    return d.assign(0, d.compute(shift, {a, d.source(2, Type::U32)}), type);
  }
  bool left = d.expectOneOf({"r", "l"});
  Slot pair = joinHalves(d, a, d.source(2, type), 64);
  Slot count = limitedCount(d, 3, d.expectOneOf({"clamp", "wrap"}));
  Slot shifted = d.compute(left ? lanewise<shiftLeft<uint64_t>> : lanewise<shiftRight<uint64_t>>,
                           {pair, count});
  d.assign(0, halfOf(d, shifted, 64, left), Type::B32);
}

void decodeBitField(Decoder &d) {
  Type type = d.takeType();
  auto count = [&](size_t index) { return d.source(index, Type::U32); };
  Slot result;
  if (d.name == "bfe") {
    result = d.compute(FOR_INTEGER(type, extractField), {d.source(1, type), count(2), count(3)});
  } else if (d.name == "bfi") {
    result = d.compute(FOR_BITS(type, insertField),
                       {d.source(1, type), d.source(2, type), count(3), count(4)});
  } else {
    bool wraps = d.expectOneOf({"clamp", "wrap"});
    Slot length = limitedCount(d, 2, wraps);
    result =
        d.name == "szext"
            ? d.compute(FOR_INTEGER(type, extractField), {d.source(1, type), d.word(0), length})
            : d.compute(lanewise<insertField<uint32_t>>,
                        {d.word(~0u), d.word(0), limitedCount(d, 1, wraps), length});
  }
  d.assign(0, result, type);
}

void decodeBitCount(Decoder &d) {
  Type type = d.takeType();
  Slot a = d.source(1, type);
  if (d.name == "brev")
    return d.assign(0, d.compute(FOR_BITS(type, reverseBits), {a}), type);
  Slot count = d.compute(d.name == "popc"  ? FOR_BITS(type, countOnes)
                         : d.name == "clz" ? FOR_BITS(type, countLeadingZeros)
                                           : FOR_INTEGER(type, findMostSignificant),
                         {a});
  if (d.take("shiftamt"))
    count = d.compute(lanewise<[](int32_t bit, int32_t top) { return bit < 0 ? bit : top - bit; }>,
                      {count, d.word(bitsOf(type) - 1)});
  d.assign(0, count, Type::U32);
}

void decodePermute(Decoder &d) {
  d.expectOneOf({"b32"});
  d.assign(0,
           d.compute(lanewise<permuteBytes>,
                     {d.source(1, Type::B32), d.source(2, Type::B32), d.source(3, Type::B32)}),
           Type::B32);
}

} // namespace warpsmith::sim
