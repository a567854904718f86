#include "compiler/retarget/read/Softmax.h"

#include "support/Error.h"

#include <cmath>
#include <numbers>

namespace warpsmith::retarget {

/// Refuses unless two parts of a sum belong to one maximum.
static void requireSame(const Maximum &a, const Maximum &b, unsigned line) {
  if (a.row != b.row || a.scale != b.scale)
    refuse("PTX line {} combines the weights of different rows or scores", line);
  if (a.keys != b.keys)
    refuse("PTX line {} lacks a rescale: it combines the maxima of keys {} to {} and of {} to {}",
           line, a.keys.first, a.keys.last, b.keys.first, b.keys.last);
}

Maximum SoftmaxReader::walkSum(Term sum, ReadTerm readTerm) {
  // Each part comes with the maximum that it must belong to. The first to be read sets `whole`.
  Maximum whole;
  llvm::SmallVector<std::pair<Term, Maximum>> todo{{sum, whole}};
  for (size_t steps = 0; !todo.empty(); ++steps) {
    auto [term, expected] = todo.pop_back_val();
    const Node &node = terms[term];
    auto belongsTo = [&](const Maximum &maximum) {
      whole = whole.row ? whole : maximum;
      requireSame(expected.row ? expected : whole, maximum, node.line);
    };
    auto isRescale = [&](Term factor) {
      return terms.is(factor, Op::Exp2) && !exponents.read(factor).isWeight;
    };
    if (steps > terms.size())
      refuse("a sum of weights has some of its parts twice");
    if (node.op == Op::Constant) {
      if (node.constant() != 0)
        refuse("a sum of weights also has the constant {}", node.constant());
    } else if (node.op == Op::Add) {
      todo.append({{node.a, expected}, {node.b, expected}});
    } else if (node.op == Op::Multiply && (isRescale(node.a) || isRescale(node.b))) {
      bool isFirst = isRescale(node.a);
      const auto &[later, isWeight, earlier] = exponents.read(isFirst ? node.a : node.b);
      belongsTo(later);
      todo.push_back({isFirst ? node.b : node.a, {later.row, later.scale, earlier}});
    } else {
      auto [maximum, rest] = readTerm(term);
      belongsTo(maximum);
      if (rest)
        todo.push_back({rest, expected});
    }
  }
  if (!whole.row)
    refuse("a sum has no weights");
  return whole;
}

/// A weight may have been rounded once, as the factor of an mma must be.
const Exponential &SoftmaxReader::readWeight(Term term) {
  for (int step = 0; step < 2 && terms.is(term, Op::Convert); ++step)
    term = terms[term].a;
  if (terms.is(term, Op::Constant))
    refuse("a softmax has the constant {} in place of a weight", terms[term].constant());
  if (!terms.is(term, Op::Exp2) || !exponents.read(term).isWeight)
    refuse("a softmax sums what PTX line {} computes, which is no weight", terms[term].line);
  return exponents.read(term);
}

Maximum SoftmaxReader::readTotal(Term sum) {
  if (auto known = totals.find(sum); known != totals.end())
    return known->second;
  std::vector<Range> keys;
  Maximum maximum = walkSum(sum, [&](Term term) {
    const Exponential &weight = readWeight(term);
    keys.push_back(weight.keys);
    return std::pair(weight.maximum, Term());
  });
  Coverage coverage(maximum.keys.last + 1, "key");
  for (Range key : keys)
    coverage.add(key);
  coverage.require(maximum.keys);
  return totals[sum] = maximum;
}

const SoftmaxReader::Weights &SoftmaxReader::readWeights(uint32_t vector) {
  if (const Weights *known = weights.find(vector))
    return *known;
  Weights all;
  for (auto [member, key] : llvm::zip(terms.vector(vector).members, all.keys.at)) {
    key = Positions::zero;
    if (terms.isConstant(member, 0))
      continue;
    const Exponential &weight = readWeight(member);
    all.maximum = all.maximum.row ? all.maximum : weight.maximum;
    requireSame(all.maximum, weight.maximum, terms[member].line);
    key = weight.keys.first;
  }
  if (!all.maximum.row)
    refuse("the weights of a softmax are not the left factor of their mma");
  all.keys.finish();
  return weights.set(vector, all);
}

std::pair<Maximum, Line> SoftmaxReader::readWeightedValues(Term sum) {
  llvm::SmallVector<std::pair<const Weights *, uint32_t>> links;
  std::optional<int> axis;
  Maximum maximum = walkSum(sum, [&](Term term) {
    const Node &node = terms[term];
    if (node.op != Op::Dot)
      refuse("PTX line {} changes a sum of weighted values", node.line);
    axis = axis ? axis : products.findAxis(node.b);
    return std::pair(links.emplace_back(&readWeights(node.a), node.b).first->maximum, node.c);
  });
  if (!axis)
    refuse("the weights of a softmax do not multiply a column of an input");

  Line values = products.readStrip(links.front().second, *axis).line;
  int64_t keyCount = products.extentOf(maximum.row->firstKey.tensor, exponents.keyAxis());
  if (int64_t count = products.extentOf(values.tensor, *axis); count != keyCount)
    refuse("there are {} keys, but {} values", keyCount, count);
  Coverage coverage(keyCount, "key");
  for (auto [left, vector] : links) {
    const ProductReader::Strip &right = products.readStrip(vector, *axis);
    if (right.line != values)
      refuse("a sum of weighted values mixes different columns");
    coverage.addProducts(left->keys, right.positions);
  }
  coverage.require(maximum.keys);
  return {maximum, values};
}

Source SoftmaxReader::sourceOf(Op op, const Maximum &maximum, Line values) {
  const auto &[score, query, key, mayBeSpecial] = *maximum.row;
  const Formula *formula = formulas.get({.op = op,
                                         .number = maximum.scale,
                                         .operands = {score},
                                         .tensors = {query.tensor, key.tensor, values.tensor}});
  return {formula, {query, key, values}, exponents.keyAxis(), maximum.keys};
}

const Formula *SoftmaxReader::readAttention(Term values, Term total, PointwiseReader &outer) {
  Maximum below = readTotal(total);
  auto [above, line] = readWeightedValues(values);
  if (above != below)
    refuse("a sum of weighted values is divided by the sum of other weights");
  return outer.add(sourceOf(Op::Attention, above, line));
}

const Formula *SoftmaxReader::readLogSumExp(Scaled shift, Scaled logarithm,
                                            PointwiseReader &outer) {
  // Kernels are given the scale in both bases, each rounded on its own.
  auto isNear = [](double a, double b) { return std::abs(a - b) <= 3e-7 * std::abs(b); };
  Maximum total = readTotal(terms[logarithm.term].a);
  Maximum added = exponents.readMaximum({shift.term, shift.factor / logarithm.factor});
  if (added.row != total.row || added.keys != total.keys)
    refuse("a log-sum-exp adds another maximum than its weights subtract");
  if (!isNear(added.scale, total.scale))
    refuse("a log-sum-exp scales its maximum by {:.7g}, but its weights by {:.7g}",
           added.scale * std::numbers::ln2, total.scale * std::numbers::ln2);
  const Formula *natural = outer.add(sourceOf(Op::LogSumExp, total));
  double factor = logarithm.factor * std::numbers::log2e;
  return isNear(factor, 1)
             ? natural
             : formulas.get({.op = Op::Multiply,
                             .operands = {natural, formulas.constant(static_cast<float>(factor))}});
}

const Formula *SoftmaxReader::readResult(Term term, PointwiseReader &outer) {
  const Node &node = terms[term];
  auto isSum = [&](Term sum) {
    return terms[sum].has(Node::HasWeight) && !terms[sum].has(Node::IsPastSum);
  };
  if (node.op == Op::Divide && isSum(node.b) && terms[node.a].has(Node::HasWeight))
    return readAttention(node.a, node.b, outer);
  if (node.op == Op::Multiply)
    for (auto [values, inverse] : {std::pair(node.a, node.b), std::pair(node.b, node.a)})
      if (terms.is(inverse, Op::Divide) && terms.isConstant(terms[inverse].a, 1) &&
          isSum(terms[inverse].b))
        return readAttention(values, terms[inverse].b, outer);

  if (std::optional<std::array<Scaled, 2>> sides = exponents.splitSum(term))
    for (auto [shift, logarithm] : {*sides, std::array{(*sides)[1], (*sides)[0]}})
      if (terms.is(logarithm.term, Op::Log2) && isSum(terms[logarithm.term].a) &&
          terms[shift.term].has(Node::HasMaximum))
        return readLogSumExp(shift, logarithm, outer);

  if (node.op == Op::Dot || isSum(term))
    refuse("the weights of a softmax reach it through PTX line {}, and not as attention or as a "
           "log-sum-exp",
           node.line);
  return nullptr;
}

} // namespace warpsmith::retarget
