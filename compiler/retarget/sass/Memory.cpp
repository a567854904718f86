// Loads, stores and asynchronous copies.

#include "compiler/retarget/sass/Writer.h"
#include "support/Error.h"
#include "support/Text.h"

namespace warpsmith::sass {

namespace {

struct Size {
  int words;
  /// As PTX spells it.
  std::string type;
};

} // namespace

static Size takeSize(Writer &w) {
  std::string_view size = w.takeOneOf({"U8", "S8", "U16", "S16", "64", "128"});
  if (size == "64" || size == "128")
    return size == "64" ? Size{2, "v2.b32"} : Size{4, "v4.b32"};
  return {1, size.empty() ? "b32" : lowerCase(size)};
}

static void ignoreCacheHints(Writer &w) {
  while (!w.takeOneOf({"CONSTANT", "EF", "EL", "LU", "NA", "LTC64B", "LTC128B", "LTC256B"}).empty())
    continue;
}

/// The parts of "[R2.64+0x10]", and the sum of those that are numbers.
static std::pair<std::vector<std::string_view>, int32_t> takeAddressParts(Writer &w) {
  if (!w.takeSign('[') || !w.takeSuffix("]"))
    w.unknown();
  std::vector<std::string_view> registers;
  uint32_t offset = 0;
  for (std::string_view part : split(w.next(), "+")) {
    if (std::optional<uint32_t> number = parseImmediate(part))
      offset += *number;
    else
      registers.push_back(part);
  }
  return {registers, offset};
}

static Name takeAddress(Writer &w, std::string_view space) {
  auto [registers, offset] = takeAddressParts(w);
  Name base = fmt::format("%{}", space);
  if (space == "global") {
    w.expectOneOf({"E"});
    if (registers.size() != 1 || after(registers[0], ".") != "64")
      w.unknown();
    return fmt::format("[{}+{}]", w.pairOf(before(registers[0], ".")), offset);
  }
  for (std::string_view part : registers) {
    std::string_view scale = contains(part, ".") ? after(part, ".X") : "1";
    if (scale != "1" && scale != "4" && scale != "8" && scale != "16")
      w.unknown();
    base = w.compute("mad.lo.u32", {w.wordOf(before(part, ".")), Name(scale), base});
  }
  return fmt::format("[{}+{}]", base, offset);
}

static Name vectorOf(const Names &registers) {
  return registers.size() == 1 ? registers.front() : Writer::list(registers);
}

static void load(Writer &w, std::string_view space) {
  ignoreCacheHints(w);
  auto [words, type] = takeSize(w);
  w.effect(fmt::format("ld.{}.{}", space, type),
           {vectorOf(w.results(words)), takeAddress(w, space)});
}

static void store(Writer &w, std::string_view space) {
  ignoreCacheHints(w);
  auto [words, type] = takeSize(w);
  w.effect(fmt::format("st.{}.{}", space, type),
           {takeAddress(w, space), vectorOf(w.sources(words))});
}

static void loadConstant(Writer &w) {
  auto [words, type] = takeSize(w);
  Names results = w.results(words);
  std::string_view operand = w.next();
  for (int index = 0; index < words; ++index)
    w.assign(results[index], w.constant(operand, words == 1 ? type : "b32", 4 * index));
}

static void loadMatrices(Writer &w) {
  w.expectOneOf({"16"});
  bool transposes = w.expectOneOf({"M88", "MT88"}) == "MT88";
  int count = parseCount(w.takeOneOf({"2", "4"})).value_or(1);
  w.effect(
      fmt::format("ldmatrix.sync.aligned.m8n8.x{}{}.shared.b16", count, transposes ? ".trans" : ""),
      {w.list(w.results(count)), takeAddress(w, "shared")});
}

/// Where its last operand is false, it writes zeros.
static void copy(Writer &w) {
  ignoreCacheHints(w);
  int bytes = parseCount(w.takeOneOf({"64", "128"})).value_or(32) / 8;
  Names operands{takeAddress(w, "shared"), takeAddress(w, "global"), fmt::to_string(bytes)};
  if (!w.peek().empty())
    operands.push_back(w.compute("selp.u32", {operands.back(), "0", w.predicate()}));
  w.effect(w.take("BYPASS") ? "cp.async.cg.shared.global" : "cp.async.ca.shared.global", operands);
}

/// ptxas counts groups of copies on the first scoreboard.
static void waitForCopies(Writer &w) {
  w.expectOneOf({"LE"});
  w.expect({"SB0"});
  w.effect("cp.async.wait_group", {fmt::to_string(w.immediate())});
}

RuleTable memoryRules() {
  static constexpr std::pair<std::string_view, Rule> rules[] = {
      {"DEPBAR", waitForCopies},
      {"LDC", loadConstant},
      {"LDG", [](Writer &w) { load(w, "global"); }},
      {"LDGDEPBAR", [](Writer &w) { w.effect("cp.async.commit_group", {}); }},
      {"LDGSTS", copy},
      {"LDL", [](Writer &w) { load(w, "local"); }},
      {"LDS", [](Writer &w) { load(w, "shared"); }},
      {"LDSM", loadMatrices},
      {"STG", [](Writer &w) { store(w, "global"); }},
      {"STL", [](Writer &w) { store(w, "local"); }},
      {"STS", [](Writer &w) { store(w, "shared"); }},
      {"ULDC", loadConstant},
  };
  return rules;
}

} // namespace warpsmith::sass
