// What instructions do to data. An instruction that has no rule here makes its results unknown if
// it computes registers from registers, and is refused otherwise.

#pragma once

#include "compiler/retarget/trace/Site.h"

namespace warpsmith::retarget {

/// Computes one lane of an instruction. The results start as zero.
using Rule = std::function<void(BlockTrace &, llvm::ArrayRef<Value> sources, Value *results)>;

// FloatRules.cpp and BitRules.cpp. Each gives null for an instruction that it does not know.
Rule findFloatRule(const Site &site);
Rule findBitRule(const Site &site);

/// `a` where `condition` holds and `b` elsewhere, for a register like `result`.
Value choose(Terms &terms, const Value &condition, const Value &a, const Value &b,
             const Operand &result);

// MemoryRules.cpp
Plan planLoad(const Site &site);
Plan planStore(const Site &site);
Plan planThreadCopy(const Site &site);
Plan planLoadMatrix(const Site &site);

// WarpRules.cpp
Plan planShuffle(const Site &site);
Plan planMma(const Site &site);

} // namespace warpsmith::retarget
