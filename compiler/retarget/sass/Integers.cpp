// Moves, integer arithmetic, logic and comparisons. An opcode that starts with U is the same
// instruction on uniform registers.

#include "compiler/retarget/sass/Writer.h"
#include "support/Error.h"
#include "support/Text.h"

#include <bit>

namespace warpsmith::sass {

static const char *takeSignedness(Writer &w) { return w.take("U32") ? "u32" : "s32"; }

static void move(Writer &w) {
  Name result = w.result();
  w.assign(result, w.word());
}

static void clearPair(Writer &w) {
  for (const Name &result : w.results(w.take("32") ? 1 : 2))
    w.assign(result, "%RZ");
  w.expect({"SRZ"});
}

static void readSpecial(Writer &w) {
  Name result = w.result();
  std::string name = lowerCase(after(w.peek(), "SR_"));
  w.expect(
      {"SR_TID.X", "SR_TID.Y", "SR_TID.Z", "SR_CTAID.X", "SR_CTAID.Y", "SR_CTAID.Z", "SR_LANEID"});
  w.assign(result, w.compute("mov.u32", {"%" + name}));
}

//===----------------------------------------------------------------------===//
// Sums with carries
//===----------------------------------------------------------------------===//

static Name widen(Writer &w, const Name &word) { return w.computeWide("cvt.u64.u32", {word}); }

/// The adder negates by inverting and adding 1, so that the negation of 0 carries.
static Name addend(Writer &w) {
  if (!w.takeSign('-'))
    return widen(w, w.integer());
  return w.computeWide("add.u64", {widen(w, w.compute("not.b32", {w.word()})), "1"});
}

static Names takeCarriesOut(Writer &w, size_t most) {
  Names carries;
  while (carries.size() < most && w.isAtPredicate())
    carries.push_back(w.resultPredicate());
  return carries;
}

/// Adds 64-bit `addends` and, with `.X`, that many predicates. Three addends can carry 2, and then
/// set both predicates.
static void finishSum(Writer &w, const Name &result, const Names &carriesOut, Names addends,
                      int carriesIn) {
  for (int left = w.take("X") ? carriesIn : 0; left > 0; --left)
    addends.push_back(w.computeWide("selp.u64", {"1", "0", w.predicate()}));
  Name sum = addends.front();
  for (const Name &next : std::span(addends).subspan(1))
    sum = w.computeWide("add.u64", {sum, next});
  Names words = w.halve(sum);
  w.assign(result, words[0]);
  for (size_t index = 0; index < carriesOut.size(); ++index)
    w.effect("setp.gt.u32", {carriesOut[index], words[1], fmt::to_string(index)});
}

static void addThree(Writer &w) {
  Name result = w.result();
  Names carries = takeCarriesOut(w, 2);
  finishSum(w, result, carries, {addend(w), addend(w), addend(w)}, 2);
}

/// `(a << shift) + b`. With `.HI`, the upper word of the shifted pair `c:a`.
static void shiftAndAdd(Writer &w) {
  Name result = w.result();
  Names carries = takeCarriesOut(w, 1);
  bool isHigh = w.take("HI");
  Name a = isHigh || !carries.empty() ? w.word() : w.integer(), b = addend(w);
  Name c = !isHigh ? "%RZ" : w.take("SX32") ? w.compute("shr.s32", {a, "31"}) : w.word();
  Name shifted = w.computeWide("shl.b64", {w.join(a, c), fmt::to_string(w.immediate() % 32)});
  finishSum(w, result, carries, {widen(w, w.halve(shifted)[isHigh]), b}, 1);
}

static void multiplyAdd(Writer &w) {
  std::string_view form = w.takeOneOf({"WIDE", "HI", "MOV", "IADD", "SHL", "X"});
  const char *type = takeSignedness(w);
  Names results = w.results(form == "WIDE" ? 2 : 1);
  if (form == "WIDE" || form == "HI") {
    Names words =
        w.halve(w.computeWide(fmt::format("mad.wide.{}", type), {w.word(), w.word(), w.pair()}));
    w.assign(results.back(), words[1]);
    if (form == "WIDE")
      w.assign(results.front(), words[0]);
    return;
  }
  // ptxas also moves and shifts data with it, which must not read as arithmetic.
  uint32_t factor = parseImmediate(w.peek(1)).value_or(0);
  bool isMove = w.peek() == "RZ", isShift = std::has_single_bit(factor) && w.peek(2) == "RZ";
  Name a = w.integer(), b = w.integer(), c = w.integer();
  Name sum = isMove    ? c
             : isShift ? w.compute("shl.b32", {a, fmt::to_string(std::countr_zero(factor))})
                       : w.compute("mad.lo.s32", {a, b, c});
  if (form == "X")
    sum = w.compute("add.s32", {sum, w.compute("selp.u32", {"1", "0", w.predicate()})});
  w.assign(results.front(), sum);
}

//===----------------------------------------------------------------------===//
// Bits
//===----------------------------------------------------------------------===//

/// Shifts the pair of its third and first sources, and keeps one word.
static void funnelShift(Writer &w) {
  bool isLeft = w.expectOneOf({"L", "R"}) == "L";
  std::string_view type = w.expectOneOf({"U32", "S32", "U64", "S64"});
  Name result = w.result(), low = w.word(), count = w.word(), high = w.word();
  int bits = type.ends_with("64") ? 64 : 32;
  count = w.take("W") ? w.compute("and.b32", {count, fmt::to_string(bits - 1)})
                      : w.compute("min.u32", {count, fmt::to_string(bits)});
  const char *opcode = isLeft ? "shl.b64" : type.starts_with('S') ? "shr.s64" : "shr.u64";
  w.assign(result, w.halve(w.computeWide(opcode, {w.join(low, high), count}))[w.take("HI")]);
}

static void logic(Writer &w) {
  w.expectOneOf({"LUT"});
  Names isNonzero = takeCarriesOut(w, 1);
  Name result = w.result();
  Name value = w.compute("lop3.b32", {w.word(), w.word(), w.word(), fmt::to_string(w.immediate())});
  w.expect({"!PT", "!UPT"});
  w.assign(result, value);
  for (const Name &predicate : isNonzero)
    w.effect("setp.ne.u32", {predicate, value, "0"});
}

static void permute(Writer &w) {
  Name result = w.result(), low = w.word(), selectors = w.word();
  w.effect("prmt.b32", {result, low, w.word(), selectors});
}

static void extendSign(Writer &w) {
  w.effect(fmt::format("szext.clamp.{}", takeSignedness(w)), {w.result(), w.word(), w.word()});
}

static void absolute(Writer &w) { w.effect("abs.s32", {w.result(), w.word()}); }

//===----------------------------------------------------------------------===//
// Predicates
//===----------------------------------------------------------------------===//

static void select(Writer &w) {
  w.effect("selp.b32", {w.result(), w.word(), w.word(), w.predicate()});
}

static void minimumOrMaximum(Writer &w) {
  const char *type = takeSignedness(w);
  Name result = w.result(), a = w.word(), b = w.word();
  w.effect("selp.b32", {result, w.compute(fmt::format("min.{}", type), {a, b}),
                        w.compute(fmt::format("max.{}", type), {a, b}), w.predicate()});
}

/// With `.EX` it compares the high words, and a last predicate has the outcome for the low ones.
static void compare(Writer &w) {
  std::string test = lowerCase(w.expectOneOf({"EQ", "NE", "LT", "LE", "GT", "GE"}));
  std::string combination = lowerCase(w.expectOneOf({"AND", "OR", "XOR"}));
  Name result = w.resultPredicate();
  w.expect({"PT", "UPT"});
  Name a = w.word(), b = w.word(), other = w.predicate();
  Name holds = w.test(fmt::format("setp.{}.{}", test, takeSignedness(w)), {a, b});
  if (w.take("EX"))
    holds = w.test("or.pred", {w.test("setp.eq.and.u32", {a, b, w.predicate()}),
                               w.test("setp.ne.and.u32", {a, b, holds})});
  w.effect(combination + ".pred", {result, holds, other});
}

static void predicateLogic(Writer &w) {
  w.expectOneOf({"LUT"});
  Name result = w.resultPredicate();
  w.expect({"PT", "UPT"});
  Names ones{w.predicate(), w.predicate(), w.predicate()}, zeros;
  for (const Name &one : ones)
    zeros.push_back(w.test("not.pred", {one}));
  uint32_t table = w.immediate();
  w.immediate(); // The table of the second result, which is dropped.
  Name any = w.test("not.pred", {"%PT"});
  for (int row = 0; row < 8; ++row) {
    auto literal = [&](int index) { return (row >> (2 - index) & 1 ? ones : zeros)[index]; };
    if (table >> row & 1)
      any = w.test(
          "or.pred",
          {any, w.test("and.pred", {w.test("and.pred", {literal(0), literal(1)}), literal(2)})});
  }
  w.effect("mov.pred", {result, any});
}

/// Calls `visit` with each predicate that the next operand selects, and its bit.
template <typename Visit>
static void forEachSelected(Writer &w, Visit visit) {
  constexpr int predicates = 7;
  uint32_t mask = w.immediate();
  if (mask >> predicates)
    w.unknown();
  for (int index = 0; index < predicates; ++index)
    if (mask >> index & 1)
      visit(fmt::format("%P{}", index), fmt::to_string(1 << index));
}

static void packPredicates(Writer &w) {
  Name result = w.result();
  w.expect({"PR"});
  Name bits = w.word();
  forEachSelected(w, [&](const Name &predicate, const Name &bit) {
    Name set = w.compute("or.b32", {bits, bit});
    bits = w.compute("selp.b32", {set, w.compute("xor.b32", {set, bit}), predicate});
  });
  w.assign(result, bits);
}

static void unpackPredicates(Writer &w) {
  w.expect({"PR"});
  Name bits = w.word();
  forEachSelected(w, [&](const Name &predicate, const Name &bit) {
    w.effect("setp.ne.u32", {predicate, w.compute("and.b32", {bits, bit}), "0"});
  });
}

RuleTable integerRules() {
  // clang-format off
  static constexpr std::pair<std::string_view, Rule> rules[] = {
      {"CS2R", clearPair}, {"IABS", absolute}, {"IMNMX", minimumOrMaximum},
      {"P2R", packPredicates}, {"R2P", unpackPredicates}, {"R2UR", move},
      {"IADD3", addThree},       {"UIADD3", addThree},
      {"IMAD", multiplyAdd},     {"UIMAD", multiplyAdd},
      {"ISETP", compare},        {"UISETP", compare},
      {"LEA", shiftAndAdd},      {"ULEA", shiftAndAdd},
      {"LOP3", logic},           {"ULOP3", logic},
      {"MOV", move},             {"UMOV", move},
      {"PLOP3", predicateLogic}, {"UPLOP3", predicateLogic},
      {"PRMT", permute},         {"UPRMT", permute},
      {"S2R", readSpecial},      {"S2UR", readSpecial},
      {"SEL", select},           {"USEL", select},
      {"SGXT", extendSign},      {"USGXT", extendSign},
      {"SHF", funnelShift},      {"USHF", funnelShift},
  };
  // clang-format on
  return rules;
}

} // namespace warpsmith::sass
