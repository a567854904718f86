#include "runtime/Manifest.h"

#include <fmt/format.h>

namespace warpsmith::runtime {
namespace {

enum Precedence { Disjunction, Conjunction, Comparison, Sum, Product, Atom };

struct ExprPrinter {
  const Manifest &manifest;
  /// Operands are shared, so the text of a small table could be astronomically long.
  int nodesLeft = 200;

  /// The manifest spells "or" as the maximum of conditions.
  bool isCondition(ExprId id) const {
    auto isTest = [&](ExprId part) {
      ExprOp op = manifest.exprs[part].op;
      return part == ExprId::Zero || op == ExprOp::Equal || op == ExprOp::LessEqual ||
             op == ExprOp::And;
    };
    while (manifest.exprs[id].op == ExprOp::Max && isTest(manifest.exprs[id].rhs()))
      id = manifest.exprs[id].lhs();
    return isTest(id);
  }

  /// The manifest has no subtraction. This is what a term such as `-2 * seq` takes away.
  std::optional<std::string> printSubtrahend(ExprId id) {
    const Expr &term = manifest.exprs[id];
    if (term.op == ExprOp::Constant && term.a < 0)
      return std::to_string(term.a).substr(1);
    if (term.op == ExprOp::Mul)
      for (auto [factor, rest] : {std::pair(term.lhs(), term.rhs()), {term.rhs(), term.lhs()}})
        if (int64_t times = manifest.exprs.constantValue(factor).value_or(0); times < 0)
          return (times == -1 ? "" : *printSubtrahend(factor) + " * ") +
                 print(rest, times == -1 ? Product : Atom);
    return std::nullopt;
  }

  std::string print(ExprId id, Precedence context) {
    if (--nodesLeft < 0)
      return "...";
    const Expr &expr = manifest.exprs[id];
    auto infix = [&](std::string_view sign, Precedence own) {
      std::string lhs = print(expr.lhs(), own);
      std::string rhs = print(expr.rhs(), own == Product ? Atom : own);
      return own < context ? fmt::format("({} {} {})", lhs, sign, rhs)
                           : fmt::format("{} {} {}", lhs, sign, rhs);
    };
    auto call = [&](std::string_view name) {
      std::string lhs = print(expr.lhs(), Disjunction);
      return fmt::format("{}({}, {})", name, lhs, print(expr.rhs(), Disjunction));
    };
    switch (expr.op) {
    case ExprOp::Constant:
      return std::to_string(expr.a);
    case ExprOp::Symbol:
      return manifest.symbols[expr.a].name;
    case ExprOp::SmCount:
      return "sm_count";
    case ExprOp::Seed:
      return "seed";
    case ExprOp::InputStride:
      return fmt::format("stride({}, {})", manifest.inputs[expr.a].name, expr.b);
    case ExprOp::OutputStride:
      return fmt::format("stride({}, {})", manifest.outputs[expr.a].name, expr.b);
    case ExprOp::SharesInput:
      return fmt::format("shares_input({})", manifest.outputs[expr.a].name);
    case ExprOp::Add:
      for (auto [kept, taken] : {std::pair(expr.lhs(), expr.rhs()), {expr.rhs(), expr.lhs()}})
        if (std::optional<std::string> subtrahend = printSubtrahend(taken))
          return fmt::format(fmt::runtime(Sum < context ? "({} - {})" : "{} - {}"),
                             print(kept, Sum), *subtrahend);
      return infix("+", Sum);
    case ExprOp::Mul:
      return infix("*", Product);
    case ExprOp::FloorDiv:
      return infix("/", Product);
    case ExprOp::Min:
      return call("min");
    case ExprOp::Max:
      if (!isCondition(expr.lhs()) || !isCondition(expr.rhs()))
        return call("max");
      return expr.lhs() == ExprId::Zero ? print(expr.rhs(), context) : infix("or", Disjunction);
    case ExprOp::Equal:
      return infix("==", Comparison);
    case ExprOp::LessEqual:
      return infix("<=", Comparison);
    case ExprOp::And:
      return infix("and", Conjunction);
    }
    return {};
  }
};

} // namespace

std::string printExpr(const Manifest &manifest, ExprId id) {
  return ExprPrinter{manifest}.print(id, Disjunction);
}

} // namespace warpsmith::runtime
