#include "runtime/Bindings.h"

#include "support/Error.h"
#include "support/HostTensor.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

namespace warpsmith::runtime {

namespace {

/// What some expressions are made of.
struct Parts {
  std::set<size_t> symbols;
  /// The tensors whose strides they read, as in "input 'keys'".
  std::set<std::string> tensors;
  /// Whether they are short sums and products of dimensions, as a user would write them.
  bool isPlain = true;
};

} // namespace

static Parts findParts(const Manifest &manifest, std::vector<ExprId> waiting) {
  constexpr size_t mostPlainNodes = 12;
  Parts parts;
  std::set<ExprId> seen;
  while (!waiting.empty()) {
    ExprId id = waiting.back();
    waiting.pop_back();
    if (!seen.insert(id).second)
      continue;
    const Expr &expr = manifest.exprs[id];
    using enum ExprOp;
    if (expr.op == Symbol)
      parts.symbols.insert(expr.a);
    else if (expr.op == InputStride)
      parts.tensors.insert(fmt::format("input '{}'", manifest.inputs[expr.a].name));
    else if (expr.op == OutputStride)
      parts.tensors.insert(fmt::format("output '{}'", manifest.outputs[expr.a].name));
    else if (expr.isBinary())
      waiting.insert(waiting.end(), {expr.lhs(), expr.rhs()});
    parts.isPlain &=
        seen.size() <= mostPlainNodes && (expr.op == Constant || expr.op == Symbol ||
                                          expr.op == Add || expr.op == Mul || expr.op == FloorDiv);
  }
  return parts;
}

/// The rule behind the strides of a cache, whose capacity is read off some tensor's own.
static std::string describeLayout(const Manifest &manifest, const Tensor &tensor) {
  std::set<std::string> shown = findParts(manifest, tensor.strides).tensors;
  bool hasFreePitch = manifest.exprs[tensor.strides.front()].op == ExprOp::InputStride;
  if (shown.empty() || hasFreePitch)
    return "";
  return fmt::format(
      ": a cache is the first positions of a dense row-major buffer, and all caches' "
      "buffers have one capacity, which is taken from {}",
      fmt::join(shown, " or "));
}

/// The checks that need no symbol.
static void checkForms(std::string_view role, std::span<const Tensor> declared,
                       std::span<const TensorRef> given) {
  if (given.size() != declared.size())
    refuse("the model's {} count is {}, but {} were given", role, declared.size(), given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    const std::string &name = declared[i].name;
    const TensorRef &tensor = given[i];
    if (tensor.type != declared[i].type)
      refuse("{} '{}' has type {}, but it must be {}", role, name, nameOf(tensor.type),
             nameOf(declared[i].type));
    if (tensor.shape.size() != declared[i].shape.size())
      refuse("{} '{}' has rank {} (shape {}), but it must be {}", role, name, tensor.shape.size(),
             formatShape(tensor.shape), declared[i].shape.size());
    if (!elementCount(tensor.shape))
      refuse("{} '{}' has the impossible shape {}", role, name, formatShape(tensor.shape));
    if (!tensor.spanBytes())
      refuse("{} '{}' has strides {}, of which one is negative or too large", role, name,
             formatShape({tensor.strides, tensor.shape.size()}));
  }
}

Bindings::Bindings(const Manifest &manifest, int smCount, std::span<const TensorRef> inputs,
                   std::optional<std::span<const TensorRef>> givenOutputs, uint32_t seed)
    : manifest(manifest), smCount(smCount), seed(seed), inputs(inputs),
      symbols(manifest.symbols.size()), values(manifest.exprs.all().size(), unknown) {
  checkForms("input", manifest.inputs, inputs);
  if (givenOutputs) {
    outputs = *givenOutputs;
    checkForms("output", manifest.outputs, outputs);
  }
  bindSymbols();

  for (size_t symbol = 0; symbol < symbols.size(); ++symbol)
    if (!manifest.symbols[symbol].setBy)
      checkRange(symbol);
  for (size_t i = 0; i < inputs.size(); ++i)
    checkExtents("input", manifest.inputs[i], inputs[i]);
  for (const Constraint &constraint : manifest.constraints)
    if (givenOutputs || (isKnown(constraint.lhs) && isKnown(constraint.rhs)))
      checkConstraint(constraint);
  for (size_t i = 0; i < inputs.size(); ++i)
    checkStrides("input", manifest.inputs[i], inputs[i]);
  for (size_t i = 0; i < outputs.size(); ++i) {
    checkExtents("output", manifest.outputs[i], outputs[i]);
    checkStrides("output", manifest.outputs[i], outputs[i]);
  }
}

void Bindings::bindSymbols() {
  // No expression is known yet, so the first round binds just the axes that are a bare symbol.
  // Usually that is all of them, and the table is evaluated once.
  solveInputAxes();
  evaluateAll();
  auto isBound = [&](const BoundSymbol &symbol) {
    return symbol.value != unknown || manifest.symbols[&symbol - symbols.data()].setBy;
  };
  while (!std::ranges::all_of(symbols, isBound)) {
    // No axis determines `n` in `n * m` when `m` is 0, so pick a value. It is checked later.
    if (!solveInputAxes()) {
      size_t first = std::ranges::find_if_not(symbols, isBound) - symbols.begin();
      symbols[first].value = manifest.symbols[first].min;
    }
    evaluateAll();
  }
}

bool Bindings::solveInputAxes() {
  bool progress = false;
  for (size_t i = 0; i < inputs.size(); ++i)
    for (size_t axis = 0; axis < inputs[i].shape.size(); ++axis)
      progress |= solve(manifest.inputs[i], axis, inputs[i].shape[axis]);
  return progress;
}

/// Peels known terms and factors off the axis's expression, and binds the symbol that is left.
bool Bindings::solve(const Tensor &input, size_t axis, int64_t extent) {
  const Expr *expr = &manifest.exprs[input.shape[axis]];
  int64_t value = extent;
  while (expr->op == ExprOp::Add || expr->op == ExprOp::Mul) {
    bool leftIsKnown = isKnown(expr->lhs());
    if (leftIsKnown == isKnown(expr->rhs()))
      return false;
    int64_t known = (*this)[leftIsKnown ? expr->lhs() : expr->rhs()];
    bool isSum = expr->op == ExprOp::Add;
    std::optional<int64_t> rest = isSum ? applyBinary(ExprOp::Add, value, -known)
                                        : applyBinary(ExprOp::FloorDiv, value, known);
    if (!rest || (!isSum && known == 0))
      return false;
    value = *rest;
    expr = &manifest.exprs[leftIsKnown ? expr->rhs() : expr->lhs()];
  }
  if (expr->op != ExprOp::Symbol || symbols[expr->a].value != unknown)
    return false;

  symbols[expr->a] = {value, &input, axis};
  return true;
}

/// A broken constraint on the symbol says why its range ends where it does.
void Bindings::checkRange(size_t symbol) const {
  const Symbol &declared = manifest.symbols[symbol];
  const auto &[value, input, axis] = symbols[symbol];
  if (value >= declared.min && value <= declared.max)
    return;
  auto broken = std::ranges::find_if(manifest.constraints, [&](const Constraint &constraint) {
    return isKnown(constraint.lhs) && isKnown(constraint.rhs) && !holds(constraint) &&
           findParts(manifest, {constraint.lhs, constraint.rhs}).symbols.contains(symbol);
  });
  refuse("input '{}' has extent {} on axis {}, which makes {} = {}, but the bundle was compiled "
         "for {}..{}{}",
         input->name, inputs[input - manifest.inputs.data()].shape[axis], axis, declared.name,
         value, declared.min, declared.max,
         broken == manifest.constraints.end() ? "" : "; " + broken->message);
}

/// Whether the output is in its input's buffer. Misaligned tensors get separate aligned copies.
bool Bindings::sharesInput(size_t output) const {
  const Tensor &declared = manifest.outputs[output];
  uint64_t address = outputs[output].data;
  return address == inputs[*declared.mayShareInput].data && address % declared.alignment == 0;
}

inline int64_t Bindings::evaluate(const Expr &expr) const {
  switch (expr.op) {
  case ExprOp::Constant:
    return expr.a;
  case ExprOp::Symbol:
    return symbols[expr.a].value;
  case ExprOp::SmCount:
    return smCount;
  case ExprOp::Seed:
    return seed;
  case ExprOp::InputStride:
    return inputs[expr.a].stride(expr.b);
  case ExprOp::OutputStride:
    return outputs.empty() ? unknown : outputs[expr.a].stride(expr.b);
  case ExprOp::SharesInput:
    return outputs.empty() ? unknown : sharesInput(expr.a);
  default:
    if (!isKnown(expr.lhs()) || !isKnown(expr.rhs()))
      return unknown;
    return applyBinary(expr.op, values[expr.a], values[expr.b]).value_or(unknown);
  }
}

void Bindings::evaluateAll() {
  std::ranges::transform(manifest.exprs.all(), values.begin(),
                         [this](const Expr &expr) { return evaluate(expr); });
}

void Bindings::set(uint32_t symbol, int64_t value) {
  std::span<const Expr> exprs = manifest.exprs.all();
  auto [entry, isNew] = dependents.try_emplace(symbol);
  if (isNew) {
    std::vector<bool> depends(exprs.size());
    for (size_t i = 0; i < exprs.size(); ++i) {
      const Expr &expr = exprs[i];
      depends[i] = expr.isBinary() ? depends[expr.a] || depends[expr.b]
                                   : expr.op == ExprOp::Symbol && expr.a == symbol;
      if (depends[i])
        entry->second.push_back(i);
    }
  }
  symbols[symbol].value = value;
  for (size_t i : entry->second)
    values[i] = evaluate(exprs[i]);
}

void Bindings::refuseOverflow(ExprId id) const {
  refuse("{} overflows 64 bits with {}",
         findParts(manifest, {id}).isPlain ? printExpr(manifest, id) : "a size", describeSymbols());
}

std::string Bindings::describeSource(size_t symbol) const {
  const BoundSymbol &bound = symbols[symbol];
  return bound.input ? fmt::format(", from axis {} of input '{}'", bound.axis, bound.input->name)
                     : "";
}

/// An expression's value, and how it follows from the inputs' extents.
std::string Bindings::explain(ExprId id) const {
  const Expr &expr = manifest.exprs[id];
  if (expr.op == ExprOp::Constant)
    return std::to_string(expr.a);
  if (expr.op == ExprOp::Symbol)
    return fmt::format("{} ({}{})", (*this)[id], printExpr(manifest, id), describeSource(expr.a));
  if (expr.op == ExprOp::InputStride)
    return fmt::format("{} ({})", (*this)[id], printExpr(manifest, id));
  Parts parts = findParts(manifest, {id});
  std::string text = parts.isPlain ? printExpr(manifest, id) + ", " : "";
  for (size_t symbol : parts.symbols)
    text +=
        fmt::format("{}{} = {}{}", symbol == *parts.symbols.begin() ? "with " : "; ",
                    manifest.symbols[symbol].name, symbols[symbol].value, describeSource(symbol));
  return parts.symbols.empty() ? std::to_string((*this)[id])
                               : fmt::format("{} ({})", (*this)[id], text);
}

void Bindings::checkExtents(std::string_view role, const Tensor &declared,
                            const TensorRef &given) const {
  for (size_t axis = 0; axis < given.shape.size(); ++axis)
    if (given.shape[axis] != (*this)[declared.shape[axis]])
      refuse("{} '{}' has extent {} on axis {}, but it must be {}", role, declared.name,
             given.shape[axis], axis, explain(declared.shape[axis]));
}

void Bindings::checkStrides(std::string_view role, const Tensor &declared,
                            const TensorRef &given) const {
  if (declared.strides.empty()) {
    if (!given.isDense())
      refuse("{} '{}' has shape {} and strides {}, but it must be dense and row-major", role,
             declared.name, formatShape(given.shape),
             formatShape({given.strides, given.shape.size()}));
    return;
  }
  for (size_t axis = 0; axis < given.shape.size() && !given.isEmpty(); ++axis)
    if (given.shape[axis] > 1 && given.stride(axis) != (*this)[declared.strides[axis]])
      refuse("{} '{}' has stride {} on axis {}, but it must be {}{}", role, declared.name,
             given.stride(axis), axis, (*this)[declared.strides[axis]],
             describeLayout(manifest, declared));
}

bool Bindings::holds(const Constraint &constraint) const {
  int64_t lhs = (*this)[constraint.lhs], rhs = (*this)[constraint.rhs];
  if (constraint.relation == Constraint::Relation::MultipleOf)
    return rhs == 0 ? lhs == 0 : lhs % rhs == 0;
  return constraint.relation == Constraint::Relation::Equal ? lhs == rhs : lhs <= rhs;
}

void Bindings::checkConstraint(const Constraint &constraint) const {
  using enum Constraint::Relation;
  if (!holds(constraint))
    refuse("{}: {} {} {}", constraint.message, explain(constraint.lhs),
           constraint.relation == Equal       ? "is not"
           : constraint.relation == LessEqual ? "is more than"
                                              : "is not a multiple of",
           explain(constraint.rhs));
}

std::vector<int64_t> Bindings::shapeOf(const Tensor &tensor) const {
  std::vector<int64_t> shape;
  for (ExprId extent : tensor.shape)
    shape.push_back((*this)[extent]);
  if (!elementCount(shape))
    refuse("'{}' would have the impossible shape {} with {}", tensor.name, formatShape(shape),
           describeSymbols());
  return shape;
}

size_t Bindings::chooseVariant(const Operation &operation) const {
  for (size_t i = 0; i < operation.variants.size(); ++i)
    if ((*this)[operation.variants[i].guard] != 0)
      return i;
  refuse("none of the {} variants of '{}' takes {}", operation.variants.size(), operation.name,
         describeSymbols());
}

std::string Bindings::describeSymbols() const {
  std::string text;
  for (size_t i = 0; i < symbols.size(); ++i)
    if (symbols[i].value != unknown)
      text += fmt::format("{}{}={}", text.empty() ? "" : ", ", manifest.symbols[i].name,
                          symbols[i].value);
  return text.empty() ? "fixed shapes" : text;
}

} // namespace warpsmith::runtime
