#include "compiler/retarget/trace/Terms.h"

#include "support/Error.h"

#include "llvm/ADT/Hashing.h"

#include <cmath>

namespace warpsmith::retarget {

static constexpr float largestHalf = 65504;

static float evaluate(Op op, float a, float b) {
  // clang-format off
  switch (op) {
  case Op::Negate: return -a;
  case Op::Abs: return std::abs(a);
  case Op::Exp2: return std::exp2(a);
  case Op::Log2: return std::log2(a);
  case Op::Tanh: return std::tanh(a);
  case Op::Sqrt: return std::sqrt(a);
  case Op::Not: return a == 0;
  case Op::Add: return a + b;
  case Op::Subtract: return a - b;
  case Op::Multiply: return a * b;
  case Op::Divide: return a / b;
  case Op::Max: return std::fmax(a, b);
  case Op::Min: return std::fmin(a, b);
  case Op::Less: return a < b;
  case Op::LessOrEqual: return a <= b;
  case Op::Equal: return a == b;
  case Op::And: return a != 0 && b != 0;
  case Op::Or: return a != 0 || b != 0;
  default: llvm_unreachable("not an op on values");
  }
  // clang-format on
}

Terms::Terms(size_t limit) : limit(limit), nodes(1) {}

Term Terms::add(Op op, ElementType type, uint8_t facts, float bound, uint32_t a, uint32_t b,
                uint32_t c) {
  if (nodes.size() >= limit)
    refuse("PTX line {}: one block computes more than {} values, which is the limit at these sizes",
           line, limit);
  Node node{op, type, facts, 0, a, b, c, line, std::isnan(bound) ? INFINITY : bound};
  for (int index = 0; index < arityOf(op); ++index)
    if (uint8_t &uses = nodes[node.operand(index)].uses; uses < 2)
      ++uses;
  nodes.push_back(node);
  return nodes.size() - 1;
}

std::string Terms::explain(Term unknown) const {
  const Node &node = nodes[unknown];
  return node.line ? fmt::format("PTX line {} {}", node.line, reasons[node.a]) : reasons[node.a];
}

Term Terms::unknown(const std::string &reason) {
  Term &term = unknowns[{line, reason}];
  if (!term) {
    term = add(Op::Unknown, ElementType::F32, 0, INFINITY, reasons.size());
    reasons.push_back(reason);
  }
  return term;
}

Term Terms::constant(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  Term &term = constants[bits];
  if (!term)
    term = add(Op::Constant, ElementType::F32, 0, std::abs(value), bits);
  return term;
}

Term Terms::element(uint32_t tensor, uint32_t index, ElementType type) {
  Term &term = elements[uint64_t{tensor} << 32 | index];
  if (!term)
    term = add(Op::Element, type, 0, largestHalf, tensor, index);
  return term;
}

Term Terms::convert(Term value, ElementType type) {
  const Node node = nodes[value];
  if (node.op == Op::Constant)
    return constant(static_cast<float>(roundTo(type, node.constant())));
  if (node.op == Op::Unknown || node.type == type)
    return value;
  if (node.op == Op::Convert && node.type == ElementType::F32 && nodes[node.a].type == type)
    return node.a;
  // Ordinary values overflow f16, and a kernel may well test for that.
  return add(Op::Convert, type, node.facts, static_cast<float>(roundTo(type, node.bound)), value);
}

/// Zero if no identity applies. Of a commutative op's operands, only `b` can be a constant.
Term Terms::simplify(Op op, Term a, Term b) {
  auto swamps = [&](Term infinite, Term finite) {
    return is(infinite, Op::Constant) && std::isinf(nodes[infinite].constant()) &&
           !nodes[finite].mayBeSpecial();
  };
  switch (op) {
  case Op::Add:
    if (is(a, Op::Negate))
      std::swap(a, b);
    if (is(b, Op::Negate))
      return apply(Op::Subtract, a, nodes[b].a);
    return isConstant(b, 0) ? a : swamps(b, a) ? b : 0;
  case Op::Subtract:
    if (swamps(b, a) || isConstant(a, 0))
      return apply(Op::Negate, b);
    return isConstant(b, 0) || swamps(a, b) ? a : 0;
  case Op::Multiply:
    if (isConstant(b, 0) && !nodes[a].mayBeSpecial())
      return b;
    [[fallthrough]];
  case Op::Divide:
    return isConstant(b, 1) ? a : 0;
  case Op::Max:
    // The maximum of a single score stays a node, so that it is told apart from that score.
    return is(a, Op::Max) && nodes[a].has(Node::HasMaximum) && (a == b || isConstant(b, -INFINITY))
               ? a
               : 0;
  case Op::Not:
    return is(a, Op::Not) ? nodes[a].a : 0;
  default:
    return 0;
  }
}

uint8_t Terms::factsOf(Op op, Term a, Term b) const {
  uint8_t facts = nodes[a].facts | nodes[b].facts;
  switch (op) {
  case Op::Max:
    return is(b, Op::Constant) && !isConstant(b, -INFINITY) ? facts : facts | Node::HasMaximum;
  case Op::Exp2:
    return facts | (facts & Node::HasMaximum ? Node::HasWeight : 0);
  case Op::Divide:
    if (is(b, Op::Constant) && !isConstant(b, 0))
      return facts;
    [[fallthrough]];
  case Op::Log2:
  case Op::Sqrt:
    return facts | (facts & Node::HasWeight ? Node::IsPastSum : 0);
  default:
    return facts;
  }
}

float Terms::boundOf(Op op, Term a, Term b) const {
  float x = nodes[a].bound, y = nodes[b].bound;
  switch (op) {
  case Op::Exp2:
  case Op::Log2:
  case Op::Sqrt:
    return INFINITY;
  case Op::Tanh:
    return std::isfinite(x) ? 1 : x;
  case Op::Add:
  case Op::Subtract:
    return x + y;
  case Op::Multiply:
    return x * y;
  case Op::Divide:
    return is(b, Op::Constant) ? x / y : INFINITY;
  case Op::Max:
    return isConstant(b, -INFINITY) ? x : std::max(x, y);
  default:
    return std::max(x, y);
  }
}

Term Terms::apply(Op op, Term a, Term b) {
  if (isCommutative(op) && is(a, Op::Constant))
    std::swap(a, b);
  if ((op == Op::And || op == Op::Or) && is(b, Op::Constant))
    return isConstant(b, op == Op::Or) ? b : a;
  if (is(a, Op::Unknown))
    return a;
  if (b && is(b, Op::Unknown))
    return b;
  if (is(a, Op::Constant) && (!b || is(b, Op::Constant)))
    return constant(evaluate(op, nodes[a].constant(), nodes[b].constant()));
  if (Term simpler = simplify(op, a, b))
    return simpler;
  bool isTruth = op == Op::Not || op >= Op::Less;
  return add(op, isTruth ? ElementType::Bool : ElementType::F32, factsOf(op, a, b),
             boundOf(op, a, b), a, b);
}

Term Terms::select(Term condition, Term a, Term b) {
  if (is(condition, Op::Not))
    return select(nodes[condition].a, b, a);
  if (is(condition, Op::Constant) || a == b)
    return isConstant(condition, 0) ? b : a;
  for (Term operand : {condition, a, b})
    if (is(operand, Op::Unknown))
      return operand;
  return add(Op::Select, ElementType::F32, nodes[condition].facts | nodes[a].facts | nodes[b].facts,
             std::max(nodes[a].bound, nodes[b].bound), condition, a, b);
}

uint32_t Terms::makeVector(const Vector::Members &members, ElementType type) {
  // The map keeps its two largest keys for itself.
  uint64_t hash = llvm::hash_combine(llvm::hash_combine_range(members), type) >> 1;
  auto [entry, isNew] = vectorNumbers.try_emplace(hash, vectors.size());
  if (!isNew && vectors[entry->second].members == members)
    return entry->second;

  Vector vector{members};
  for (Term member : members) {
    const Node node = nodes[member];
    vector.facts |= node.facts;
    vector.bound += node.bound;
    vector.isZero &= isConstant(member, 0);
    if (node.op == Op::Unknown)
      vector.unknown = member;
    else if (node.op != Op::Constant && node.type != type)
      vector.unknown = unknown(fmt::format("reads {} data as {}", nameOf(node.type), nameOf(type)));
  }
  vectors.push_back(vector);
  return vectors.size() - 1;
}

Term Terms::dot(uint32_t left, uint32_t right, Term addend) {
  const Vector &a = vectors[left], &b = vectors[right];
  if (a.unknown || b.unknown)
    return a.unknown ? a.unknown : b.unknown;
  uint8_t facts = a.facts | b.facts;
  float bound = a.bound * b.bound;
  if (is(addend, Op::Unknown) || ((a.isZero || b.isZero) && std::isfinite(bound)))
    return addend;
  if (facts & Node::HasWeight)
    facts |= Node::IsPastSum;
  return add(Op::Dot, ElementType::F32, facts | nodes[addend].facts, bound + nodes[addend].bound,
             left, right, addend);
}

} // namespace warpsmith::retarget
