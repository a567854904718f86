#include "compiler/retarget/read/Exponents.h"

#include "support/Error.h"

#include <cmath>

namespace warpsmith::retarget {

/// Factors beyond this could overflow or underflow on the way, although they cancel in the end.
static bool isModerate(double factor) {
  return std::abs(factor) >= 0x1p-30 && std::abs(factor) <= 0x1p30;
}

Scaled ExponentReader::unscale(Scaled scaled) const {
  for (;;) {
    const Node &node = terms[scaled.term];
    bool hasFactor =
        (node.op == Op::Multiply || node.op == Op::Divide) && terms.is(node.b, Op::Constant);
    if (!hasFactor && node.op != Op::Negate)
      return scaled;
    double factor = hasFactor ? terms[node.b].constant() : -1;
    factor = node.op == Op::Divide ? scaled.factor / factor : scaled.factor * factor;
    if (!isModerate(factor))
      return scaled;
    scaled = {node.a, factor};
  }
}

std::optional<std::array<Scaled, 2>> ExponentReader::splitSum(Term term) const {
  auto [sum, factor] = unscale({term});
  const Node &node = terms[sum];
  if (node.op != Op::Add && node.op != Op::Subtract)
    return std::nullopt;
  return std::array{unscale({node.a, factor}),
                    unscale({node.b, node.op == Op::Add ? factor : -factor})};
}

/// A row's own scores may not show the axis, as it may have only one. So this looks for any maximum
/// of two. A wrong answer could only lead to a refusal, since every key is checked against it.
void ExponentReader::findKeyAxis() {
  // The first product that a term depends on.
  auto keyOf = [&](Term term) -> std::optional<Line> {
    while (arityOf(terms[term].op) > 0)
      term = terms[term].operand(terms.is(terms[term].a, Op::Constant));
    return terms.is(term, Op::Dot) ? std::optional(products.read(term).right) : std::nullopt;
  };
  for (Term term = 1; term < terms.size() && !foundKeyAxis; ++term) {
    if (!terms.is(term, Op::Max))
      continue;
    std::optional<Line> a = keyOf(terms[term].a), b = keyOf(terms[term].b);
    if (a && b && a->tensor == b->tensor)
      foundKeyAxis = products.axisBetween(a->tensor, a->origin, b->origin);
  }
  if (!foundKeyAxis)
    refuse("no row of its block takes the maximum of two keys' scores");
}

int ExponentReader::keyAxis() {
  if (!foundKeyAxis)
    findKeyAxis();
  return *foundKeyAxis;
}

ExponentReader::Scores ExponentReader::readScore(Scaled score) {
  const Node &node = terms[score.term];
  if (node.op == Op::Constant)
    refuse("a softmax has the constant {:g} in place of a score; a mask must use -inf",
           node.constant() * score.factor);
  PointwiseReader reader(terms, products, formulas);
  Row row{reader.read(score.term)};
  if (reader.sources.size() != 1 || reader.sources[0].formula->op != Op::Product)
    refuse("the score from PTX line {} is not a function of one product alone", node.line);
  row.mayBeSpecial = node.mayBeSpecial();
  row.query = reader.sources[0].lines[0];
  row.firstKey = reader.sources[0].lines[1];
  if (!products.hasAxis(row.firstKey.tensor, keyAxis()) || row.firstKey.axis == keyAxis())
    refuse("the keys of one block lie along different axes");
  auto [key, origin] = products.split(row.firstKey.tensor, row.firstKey.origin, keyAxis());
  row.firstKey.origin = origin;
  if (!lastRow || *lastRow != row)
    lastRow = &*rows.insert(row).first;
  return {lastRow, score.factor, {{key, key}}};
}

static void mergeRanges(llvm::SmallVectorImpl<Range> &ranges) {
  std::ranges::sort(ranges, {}, &Range::first);
  Range *last = ranges.begin();
  for (Range range : ranges) {
    if (range.first > last->last + 1)
      *++last = range;
    last->last = std::max(last->last, range.last);
  }
  ranges.erase(last + 1, ranges.end());
}

static const char *differenceBetween(const Row &a, const Row &b) {
  return a.score != b.score ? "that are computed in different ways" : "of different rows";
}

const ExponentReader::Scores &ExponentReader::readMax(Term term, int depth) {
  constexpr int deepest = 8192;
  if (const Scores *known = maxima.find(term))
    return *known;
  unsigned line = terms[term].line;
  if (!terms.is(term, Op::Max))
    refuse("PTX line {} changes a running maximum", line);
  if (depth > deepest)
    refuse("a running maximum has more than {} steps", deepest);

  Scores all;
  auto include = [&](const Scores &part, double factor) {
    factor *= part.factor;
    if (!isModerate(factor))
      refuse("PTX line {} takes the maximum of scores that are scaled by {:g}", line, factor);
    if (all.row && all.row != part.row)
      refuse("PTX line {} takes the maximum of scores {}", line,
             differenceBetween(*all.row, *part.row));
    if (all.row && float(all.factor) != float(factor))
      refuse("PTX line {} takes the maximum of scores that are scaled by {:g} and by {:g}", line,
             all.factor, factor);
    all.row = part.row;
    all.factor = factor;
    all.keys.append(part.keys);
  };
  llvm::SmallVector<Term, 4> todo{terms[term].a, terms[term].b};
  while (!todo.empty()) {
    Term next = todo.pop_back_val();
    const Node &node = terms[next];
    Scaled part = unscale({next});
    if (terms.isConstant(next, -INFINITY))
      continue;
    if (!node.has(Node::HasMaximum))
      include(readScore(part), 1);
    else if (node.op == Op::Max && node.uses < 2)
      todo.append({node.a, node.b});
    else if (part.factor > 0)
      include(readMax(part.term, depth + 1), part.factor);
    else
      refuse("PTX line {} negates a running maximum", node.line);
  }
  mergeRanges(all.keys);
  // A copy drops the room that the single keys took.
  return maxima.set(term, Scores(all));
}

Maximum ExponentReader::readMaximum(Scaled maximum) {
  const Scores &scores = readMax(maximum.term, 0);
  if (scores.keys.size() > 1)
    refuse("the keys of a row are not one range: it has keys {} and {}, and none between",
           scores.keys[0].last, scores.keys[1].first);
  auto scale = static_cast<float>(maximum.factor * scores.factor);
  if (maximum.factor < 0 || !isModerate(scale))
    refuse("the maximum from PTX line {} is scaled by {:g}", terms[maximum.term].line,
           maximum.factor);
  return {scores.row, scale, scores.keys.front()};
}

const Exponential &ExponentReader::read(Term term) {
  if (const Exponential *known = exponentials.find(term))
    return *known;
  unsigned line = terms[term].line;
  std::optional<std::array<Scaled, 2>> sides = splitSum(terms[term].a);
  auto isShift = [&](Scaled side) {
    return terms[side.term].has(Node::HasMaximum) && side.factor < 0;
  };
  if (!sides || std::ranges::count_if(*sides, isShift) != 1)
    refuse("the exponent of PTX line {} is not a score less a maximum", line);
  auto [rest, shift] = *sides;
  if (isShift(rest))
    std::swap(rest, shift);

  Maximum maximum = readMaximum({shift.term, -shift.factor}), other;
  bool isWeight = !terms[rest.term].has(Node::HasMaximum);
  if (isWeight) {
    Scores score = readScore(rest);
    other = {score.row, static_cast<float>(score.factor), score.keys.front()};
  } else {
    other = readMaximum(rest);
  }
  if (other.row != maximum.row)
    refuse("the exponent of PTX line {} has a maximum and a score {}", line,
           differenceBetween(*other.row, *maximum.row));
  if (other.scale != maximum.scale)
    refuse("the exponent of PTX line {} scales a score by {}, but the maximum by {}", line,
           other.scale, maximum.scale);
  if (!maximum.keys.contains(other.keys))
    refuse("the exponent of PTX line {} subtracts the maximum of keys {} to {}, which leaves out "
           "some of its own",
           line, maximum.keys.first, maximum.keys.last);
  return exponentials.set(term, {maximum, isWeight, other.keys});
}

} // namespace warpsmith::retarget
