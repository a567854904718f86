// Comparison and selection.

#include "simulator/instructions/Families.h"
#include "simulator/instructions/Values.h"

#include <cmath>

namespace warpsmith::sim {

namespace {

// clang-format off
template <typename T> bool equal(T a, T b) { return a == b; }
template <typename T> bool less(T a, T b) { return a < b; }
template <typename T> bool lessOrEqual(T a, T b) { return a <= b; }
template <typename T> bool unequal(T a, T b) { return (a < b) | (a > b); }
template <typename T> bool ordered(T a, T b) { return !std::isunordered(a, b); }
template <typename T> T select(T a, T b, bool first) { return first ? a : b; }
// clang-format on

/// Every comparison is one of a few that are false for NaN, perhaps swapped and negated.
struct Comparison {
  enum Test { Equal, Less, LessOrEqual, Unequal, Ordered };
  std::string_view name;
  Test test;
  bool swapped = false, negated = false;
};

constexpr Comparison comparisons[] = {
    {"eq", Comparison::Equal},
    {"ne", Comparison::Unequal},
    {"lt", Comparison::Less},
    {"le", Comparison::LessOrEqual},
    {"gt", Comparison::Less, true},
    {"ge", Comparison::LessOrEqual, true},
    {"lo", Comparison::Less},
    {"ls", Comparison::LessOrEqual},
    {"hi", Comparison::Less, true},
    {"hs", Comparison::LessOrEqual, true},
    {"equ", Comparison::Unequal, false, true},
    {"neu", Comparison::Equal, false, true},
    {"ltu", Comparison::LessOrEqual, true, true},
    {"leu", Comparison::Less, true, true},
    {"gtu", Comparison::LessOrEqual, false, true},
    {"geu", Comparison::Less, false, true},
    {"num", Comparison::Ordered},
    {"nan", Comparison::Ordered, false, true},
};

const Comparison &takeComparison(Decoder &d) {
  for (const Comparison &comparison : comparisons)
    if (d.take(comparison.name))
      return comparison;
  d.unknown();
}

Operation operationFor(Comparison::Test test, Type type) {
  switch (test) {
  case Comparison::Equal:
    return isFloat(type) ? FOR_FLOAT(type, equal) : FOR_BITS(type, equal);
  case Comparison::Less:
    return isFloat(type) ? FOR_FLOAT(type, less) : FOR_INTEGER(type, less);
  case Comparison::LessOrEqual:
    return isFloat(type) ? FOR_FLOAT(type, lessOrEqual) : FOR_INTEGER(type, lessOrEqual);
  case Comparison::Unequal:
    return isFloat(type) ? FOR_FLOAT(type, unequal) : FOR_BITS(type, unequal);
  default:
    return FOR_FLOAT(type, ordered);
  }
}

Slot compare(Decoder &d, const Comparison &comparison, Type type, bool flushes, Slot a, Slot b) {
  for (Slot *source : {&a, &b})
    *source = isFloat(type) ? widen(d, flushes ? flushSubnormal(d, *source, type) : *source, type)
                            : extend(d, *source, type);
  if (comparison.swapped)
    std::swap(a, b);
  Slot holds = d.compute(operationFor(comparison.test, type), {a, b});
  return comparison.negated ? d.compute(logicalNot, {holds}) : holds;
}

template <typename T>
bool isInClasses(T a, uint32_t classes) {
  return classes >> std::fpclassify(a) & 1;
}

} // namespace

void decodeCompare(Decoder &d) {
  const Comparison &comparison = takeComparison(d);
  std::optional<int> logic = d.takeOneOf({"and", "or", "xor"});
  bool flushes = d.take("ftz");
  Type resultType = d.name == "set" ? d.takeType() : Type::Pred, type = d.takeType();
  Slot a = d.source(1, type), b = d.source(2, type);

  // A second predicate is for the high halves of a packed type, and otherwise the complement.
  std::vector<Slot> results;
  for (size_t i = 0; i < d.elements(0).size(); ++i) {
    auto part = [&](Slot value) {
      return isPacked(type) ? halfOf(d, value, bitsOf(type), i) : value;
    };
    Slot holds = compare(d, comparison, elementOf(type), flushes, part(a), part(b));
    if (i == 1 && !isPacked(type))
      holds = d.compute(logicalNot, {holds});
    if (logic)
      holds = d.compute(std::array{logicalAnd, logicalOr, logicalXor}[*logic],
                        {holds, d.source(3, Type::Pred)});
    results.push_back(holds);
  }
  if (resultType != Type::Pred) {
    if (bitsOf(resultType) != 32 || isPacked(type) || results.size() != 1)
      d.unknown();
    Slot truth = d.word(isFloat(resultType) ? std::bit_cast<uint32_t>(1.f) : ~0u);
    results[0] = d.compute(lanewise<select<uint32_t>>, {truth, d.word(0), results[0]});
  }
  for (size_t i = 0; i < results.size(); ++i)
    d.assign(d.elements(0)[i], results[i], resultType);
}

void decodeSelect(Decoder &d) {
  Type type = d.takeType();
  d.assign(0,
           d.compute(FOR_BITS(type, select),
                     {d.source(1, type), d.source(2, type), d.source(3, Type::Pred)}),
           type);
}

void decodeTestClass(Decoder &d) {
  constexpr uint32_t nan = 1 << FP_NAN, infinite = 1 << FP_INFINITE, subnormal = 1 << FP_SUBNORMAL;
  // PTX counts zero as normal.
  constexpr uint32_t classes[] = {
      ~(nan | infinite), infinite, ~nan, nan, ~(nan | infinite | subnormal), subnormal};
  int test = d.expectOneOf({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  Type type = d.takeType();
  d.assign(0, d.compute(FOR_FLOAT(type, isInClasses), {d.source(1, type), d.word(classes[test])}),
           Type::Pred);
}

} // namespace warpsmith::sim
