#include "runtime/Expr.h"

#include <algorithm>

namespace warpsmith::runtime {

static std::optional<int64_t> floorDivide(int64_t lhs, int64_t rhs) {
  if (rhs == 0)
    return 0;
  if (rhs == -1)
    return applyBinary(ExprOp::Mul, lhs, -1);
  bool roundedUp = lhs % rhs != 0 && (lhs < 0) != (rhs < 0);
  return lhs / rhs - roundedUp;
}

std::optional<int64_t> applyBinary(ExprOp op, int64_t lhs, int64_t rhs) {
  int64_t result;
  switch (op) {
  case ExprOp::Add:
    return __builtin_add_overflow(lhs, rhs, &result) ? std::nullopt : std::optional(result);
  case ExprOp::Mul:
    return __builtin_mul_overflow(lhs, rhs, &result) ? std::nullopt : std::optional(result);
  case ExprOp::FloorDiv:
    return floorDivide(lhs, rhs);
  case ExprOp::Min:
    return std::min(lhs, rhs);
  case ExprOp::Max:
    return std::max(lhs, rhs);
  case ExprOp::Equal:
    return lhs == rhs;
  case ExprOp::LessEqual:
    return lhs <= rhs;
  case ExprOp::And:
    return lhs != 0 && rhs != 0;
  default:
    return std::nullopt;
  }
}

ExprTable::ExprTable() {
  constant(0);
  constant(1);
}

ExprId ExprTable::binary(ExprOp op, ExprId lhs, ExprId rhs) {
  std::optional<int64_t> left = constantValue(lhs), right = constantValue(rhs);
  if (left && right)
    if (std::optional<int64_t> folded = applyBinary(op, *left, *right))
      return constant(*folded);

  // Ordering the operands merges a + b with b + a, and puts Zero and One on the left.
  bool commutes = op != ExprOp::FloorDiv && op != ExprOp::LessEqual;
  if (commutes && rhs < lhs)
    std::swap(lhs, rhs);
  if ((op == ExprOp::Add && lhs == ExprId::Zero) || (op == ExprOp::Mul && lhs == ExprId::One))
    return rhs;
  if ((op == ExprOp::Mul && lhs == ExprId::Zero) || (op == ExprOp::FloorDiv && rhs == ExprId::One))
    return lhs;
  return intern({op, static_cast<int64_t>(lhs), static_cast<int64_t>(rhs)});
}

ExprId ExprTable::append(Expr expr) {
  auto id = static_cast<ExprId>(exprs.size());
  exprs.push_back(expr);
  ids.emplace(expr, id);
  return id;
}

std::optional<int64_t> ExprTable::constantValue(ExprId id) const {
  const Expr &expr = (*this)[id];
  return expr.op == ExprOp::Constant ? std::optional(expr.a) : std::nullopt;
}

ExprId ExprTable::intern(Expr expr) {
  auto known = ids.find(expr);
  return known == ids.end() ? append(expr) : known->second;
}

} // namespace warpsmith::runtime
