// Integer arithmetic, with carry chains.

#include "simulator/instructions/Families.h"
#include "simulator/instructions/Values.h"

namespace warpsmith::sim {

namespace {

template <typename T>
using Unsigned = std::make_unsigned_t<T>;

// clang-format off
template <typename T> T add(T a, T b) { return a + b; }
template <typename T> T subtract(T a, T b) { return a - b; }
template <typename T> T multiply(T a, T b) { return a * b; }
template <typename T> T multiplyAdd(T a, T b, T c) { return a * b + c; }
template <typename T> T negate(T a) { return T(0 - Unsigned<T>(a)); }
template <typename T> T absolute(T a) { return a > 0 ? a : negate(a); }
template <typename T> T minimum(T a, T b) { return a < b ? a : b; }
template <typename T> T maximum(T a, T b) { return a > b ? a : b; }
// clang-format on

/// Dividing by zero gives all ones, as on a card.
template <typename T>
T divide(T a, T b) {
  if (std::is_signed_v<T> && b == T(-1))
    return negate(a);
  return b == 0 ? T(-1) : a / b;
}

template <typename T>
T remainder(T a, T b) {
  if (std::is_signed_v<T> && b == T(-1))
    return 0;
  return b == 0 ? T(-1) : a % b;
}

template <typename T>
T multiplyHigh(T a, T b) {
  using Wide = std::conditional_t<sizeof(T) == 8, __uint128_t, uint64_t>;
  return Wide(a) * Wide(b) >> 8 * sizeof(T);
}

template <typename T>
uint64_t multiplyWide(T a, T b) {
  return uint64_t(a) * uint64_t(b);
}

template <typename T>
T addWithCarry(T a, T b, uint32_t carry) {
  return a + b + carry;
}

template <typename T>
uint32_t carryOut(T a, T b, uint32_t carry) {
  return T(a + b) < a || T(a + b + carry) < T(a + b);
}

template <typename T>
T subtractWithBorrow(T a, T b, uint32_t borrow) {
  return a - b - borrow;
}

template <typename T>
uint32_t borrowOut(T a, T b, uint32_t borrow) {
  return a < b || T(a - b) < borrow;
}

/// The sum or difference for add, sub, mad and their forms that take or set the carry flag.
void finishSum(Decoder &d, Type type, Slot a, Slot b) {
  bool subtracts = d.name.starts_with("sub"), takesCarry = d.name.ends_with('c');
  bool setsCarry = d.take("cc");
  if (!takesCarry && !setsCarry)
    return d.assign(
        0, d.compute(subtracts ? FOR_BITS(type, subtract) : FOR_BITS(type, add), {a, b}), type);

  Slot carry = takesCarry ? d.builder.carry() : d.word(0);
  Slot sum = d.compute(
      subtracts ? FOR_BITS(type, subtractWithBorrow) : FOR_BITS(type, addWithCarry), {a, b, carry});
  if (setsCarry) {
    d.compute(subtracts ? FOR_BITS(type, borrowOut) : FOR_BITS(type, carryOut), {a, b, carry});
    d.builder.kernel.code.back().result = d.builder.carry();
  }
  d.assign(0, sum, type);
}

void decodeProduct(Decoder &d, Type type) {
  enum Part { Low, High, Wide };
  int part = d.expectOneOf({"lo", "hi", "wide"});
  Slot a = integerSource(d, 1, type), b = integerSource(d, 2, type);
  if (part == Low && d.name == "mad" && !d.has("cc"))
    return d.assign(0, d.compute(FOR_BITS(type, multiplyAdd), {a, b, d.source(3, type)}), type);

  Slot product;
  if (part == Low || bitsOf(type) == 16) {
    product = d.compute(FOR_BITS(type, multiply), {a, b});
    if (part == High)
      product = halfOf(d, product, 32, 1);
  } else if (part == High) {
    product = d.compute(FOR_INTEGER(type, multiplyHigh), {a, b});
  } else if (bitsOf(type) == 32) {
    product = d.compute(isSigned(type) ? lanewise<multiplyWide<int32_t>>
                                       : lanewise<multiplyWide<uint32_t>>,
                        {a, b});
    type = Type::B64;
  } else {
    d.unknown();
  }
  if (d.name == "mul")
    d.assign(0, product, type);
  else
    finishSum(d, type, product, d.source(3, type));
}

Operation unaryOperation(Decoder &d, Type type) {
  if (d.name == "neg")
    return FOR_BITS(type, negate);
  if (d.name == "abs")
    return FOR_INTEGER(type, absolute);
  d.unknown();
}

Operation binaryOperation(Decoder &d, Type type) {
  if (d.name == "add")
    return FOR_BITS(type, add);
  if (d.name == "div")
    return FOR_INTEGER(type, divide);
  if (d.name == "rem")
    return FOR_INTEGER(type, remainder);
  if (d.name == "min")
    return FOR_INTEGER(type, minimum);
  if (d.name == "max")
    return FOR_INTEGER(type, maximum);
  d.unknown();
}

} // namespace

void decodeIntegerArithmetic(Decoder &d, Type type) {
  if (!isPacked(type) && (d.name.starts_with("add") || d.name.starts_with("sub")))
    return finishSum(d, type, d.source(1, type), d.source(2, type));
  if (d.name == "mul" || d.name.starts_with("mad"))
    return decodeProduct(d, type);

  bool relu = d.take("relu");
  mapElements(d, type, [&, type = elementOf(type)](std::span<Slot> sources) {
    for (Slot &source : sources)
      source = extend(d, source, type);
    if (sources.size() == 1)
      return d.compute(unaryOperation(d, type), {sources[0]});
    if (sources.size() != 2)
      d.unknown();
    Slot result = d.compute(binaryOperation(d, type), {sources[0], sources[1]});
    return relu ? d.compute(lanewise<maximum<int32_t>>, {result, d.word(0)}) : result;
  });
}

} // namespace warpsmith::sim
