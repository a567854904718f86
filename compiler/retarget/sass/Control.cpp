// Branches, barriers and shuffles.

#include "compiler/retarget/sass/Writer.h"
#include "support/Error.h"
#include "support/Text.h"

namespace warpsmith::sass {

/// ptxas leaves some loops by a call that never returns. It is only a jump, since a return address
/// is passed in registers, and RET has no rule.
static void call(Writer &w) {
  w.expectOneOf({"REL"});
  w.expectOneOf({"NOINC"});
  w.effect("bra", {w.label()});
}

/// BSSY and BSYNC say where paths meet again, which PTX leaves to whatever runs it.
static void reconverge(Writer &w) {
  while (!w.peek().empty())
    w.next();
}

static void barrier(Writer &w) {
  w.expectOneOf({"SYNC"});
  w.take("DEFER_BLOCKING");
  w.effect("bar.sync", {fmt::to_string(w.immediate())});
}

/// It names no lanes. Only whole warps are known to be converged here.
static void shuffle(Writer &w) {
  std::string mode = lowerCase(w.expectOneOf({"BFLY", "IDX", "UP", "DOWN"}));
  Name inRange = w.resultPredicate();
  w.effect(fmt::format("shfl.sync.{}.b32", mode),
           {w.result() + "|" + inRange, w.word(), w.word(), w.word(), "0xffffffff"});
}

RuleTable controlRules() {
  static constexpr std::pair<std::string_view, Rule> rules[] = {
      {"BAR", barrier},
      {"BRA", [](Writer &w) { w.effect("bra", {w.label()}); }},
      {"BSSY", reconverge},
      {"BSYNC", reconverge},
      {"CALL", call},
      {"EXIT", [](Writer &w) { w.effect("exit", {}); }},
      {"NOP", [](Writer &) {}},
      {"SHFL", shuffle},
      {"WARPSYNC", [](Writer &w) { w.effect("bar.warp.sync", {w.word()}); }},
  };
  return rules;
}

} // namespace warpsmith::sass
