// Floating-point arithmetic, conversions and mma.

#include "compiler/retarget/sass/Writer.h"
#include "support/Error.h"
#include "support/NarrowFloat.h"
#include "support/Text.h"

namespace warpsmith::sass {

static const char *takeFlush(Writer &w) { return w.take("FTZ") ? ".ftz" : ""; }

static std::string takeRounding(Writer &w) {
  std::string_view rounding = w.takeOneOf({"RZ", "RM", "RP"});
  return rounding.empty() ? "rn" : lowerCase(rounding);
}

static void arithmetic(Writer &w, const char *name, int arity) {
  Names operands{w.result()};
  for (int index = 0; index < arity; ++index)
    operands.push_back(w.real());
  w.effect(fmt::format("{}.{}{}{}.f32", name, takeRounding(w), takeFlush(w),
                       w.take("SAT") ? ".sat" : ""),
           operands);
}

static void minimumOrMaximum(Writer &w) {
  Names operands{w.result(), w.real(), w.real()};
  const char *name = w.peek() == "PT" ? "min" : "max";
  w.expect({"PT", "!PT"});
  w.effect(fmt::format("{}{}.f32", name, takeFlush(w)), operands);
}

static void select(Writer &w) {
  w.effect("selp.b32", {w.result(), w.real(), w.real(), w.predicate()});
}

static void compare(Writer &w) {
  std::string test = lowerCase(w.expectOneOf({"EQ", "NE", "LT", "LE", "GT", "GE", "EQU", "NEU",
                                              "LTU", "LEU", "GTU", "GEU", "NUM", "NAN"}));
  std::string combination = lowerCase(w.expectOneOf({"AND", "OR", "XOR"}));
  Name result = w.resultPredicate();
  w.expect({"PT"});
  w.effect(fmt::format("setp.{}.{}{}.f32", test, combination, takeFlush(w)),
           {result, w.real(), w.real(), w.predicate()});
}

static void approximate(Writer &w) {
  std::string_view name = w.expectOneOf({"EX2", "LG2", "RCP", "RSQ", "SQRT", "TANH"});
  w.effect(fmt::format("{}.approx{}.f32", name == "RSQ" ? "rsqrt" : lowerCase(name),
                       name == "TANH" ? "" : ".ftz"),
           {w.result(), w.real()});
}

static void integerToFloat(Writer &w) {
  w.effect(fmt::format("cvt.{}.f32.{}", takeRounding(w), w.take("U32") ? "u32" : "s32"),
           {w.result(), w.word()});
}

static void floatToInteger(Writer &w) {
  w.expectOneOf({"TRUNC"});
  w.expectOneOf({"NTZ"});
  w.effect(fmt::format("cvt.rzi{}.{}.f32", takeFlush(w), w.take("U32") ? "u32" : "s32"),
           {w.result(), w.real()});
}

static void packHalves(Writer &w) {
  w.expectOneOf({"PACK_AB"});
  w.take("F32");
  w.effect(w.takeOneOf({"F16", "BF16"}) == "BF16" ? "cvt.rn.bf16x2.f32" : "cvt.rn.f16x2.f32",
           {w.result(), w.real(), w.real()});
}

/// ptxas widens an f16 by adding it to -0.
static void widenHalf(Writer &w) {
  w.expectOneOf({"F32"});
  Name result = w.result();
  w.expect({"-RZ"});
  bool isHigh = w.takeSuffix(".H1_H1");
  if (!isHigh && !w.takeSuffix(".H0_H0"))
    w.unknown();
  w.always("mov.b32", {"{%low, %high}", w.word()});
  w.effect("cvt.f32.f16", {result, isHigh ? "%high" : "%low"});
}

/// ptxas makes a constant by adding its two halves to -0 times 0.
static void makeConstant(Writer &w) {
  w.take("MMA");
  Name result = w.result();
  w.expect({"-RZ"});
  w.expect({"RZ"});
  uint32_t high = float16.encode(w.number()), low = float16.encode(w.number());
  w.assign(result, fmt::format("{:#x}", high << 16 | low));
}

static void multiplyMatrices(Writer &w) {
  int cores = w.expectOneOf({"16816", "1688"}) == "16816" ? 2 : 1;
  w.expectOneOf({"F32"});
  w.effect(fmt::format("mma.sync.aligned.m16n8k{0}.row.col.f32.{1}.{1}.f32", 8 * cores,
                       w.take("BF16") ? "bf16" : "f16"),
           {w.list(w.results(4)), w.list(w.sources(2 * cores)), w.list(w.sources(cores)),
            w.list(w.sources(4))});
}

RuleTable floatRules() {
  static constexpr std::pair<std::string_view, Rule> rules[] = {
      {"F2FP", packHalves},
      {"F2I", floatToInteger},
      {"FADD", [](Writer &w) { arithmetic(w, "add", 2); }},
      {"FFMA", [](Writer &w) { arithmetic(w, "fma", 3); }},
      {"FMNMX", minimumOrMaximum},
      {"FMUL", [](Writer &w) { arithmetic(w, "mul", 2); }},
      {"FSEL", select},
      {"FSETP", compare},
      {"HADD2", widenHalf},
      {"HFMA2", makeConstant},
      {"HMMA", multiplyMatrices},
      {"I2F", integerToFloat},
      {"MUFU", approximate},
  };
  return rules;
}

} // namespace warpsmith::sass
