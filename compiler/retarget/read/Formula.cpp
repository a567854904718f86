#include "compiler/retarget/read/Formula.h"

namespace warpsmith::retarget {

static auto keyOf(const Formula &formula) {
  return std::tuple(formula.op, formula.type, std::bit_cast<uint32_t>(formula.number),
                    formula.operands, formula.tensors);
}

bool FormulaPool::Order::operator()(const Formula &a, const Formula &b) const {
  return keyOf(a) < keyOf(b);
}

/// LLVM's hashes may differ from run to run.
static uint64_t hashOf(const Formula &formula) {
  uint64_t hash = 0;
  auto mix = [&](uint64_t word) { hash = std::rotl((hash ^ word) * 0x9E3779B97F4A7C15, 29); };
  mix(uint64_t(formula.op) << 40 | uint64_t(formula.type) << 32 |
      std::bit_cast<uint32_t>(formula.number));
  for (const Formula *operand : formula.operands)
    mix(operand ? operand->hash : 0);
  for (uint32_t tensor : formula.tensors)
    mix(tensor);
  // `DenseMap` keeps its two largest keys for itself.
  return hash >> 1;
}

const Formula *FormulaPool::Cache::get(Formula formula) {
  // Compilers swap such operands freely, even between the elements of one tile.
  auto rank = [](const Formula *operand) {
    return std::pair(operand->op == Op::Constant, operand->hash);
  };
  if (isCommutative(formula.op) && rank(formula.operands[1]) < rank(formula.operands[0]))
    std::swap(formula.operands[0], formula.operands[1]);
  formula.hash = hashOf(formula);

  const Formula *&known = recent[formula.hash];
  if (!known || keyOf(*known) != keyOf(formula)) {
    std::lock_guard lock(pool.mutex);
    known = &*pool.formulas.insert(formula).first;
  }
  return known;
}

} // namespace warpsmith::retarget
