// Arithmetic, conversions and comparisons of floats, and the logic of their outcomes. Approximate
// instructions count as the functions that they approximate.

#include "compiler/retarget/trace/Rules.h"

#include <cfloat>

namespace warpsmith::retarget {

using Sources = llvm::ArrayRef<Value>;

namespace {

/// How an instruction reads its floats.
struct Format {
  /// As f32.
  Term read(Terms &terms, const Value &value, int half = 0) const {
    Term term = terms.convert(readTerm(terms, value, type, half), ElementType::F32);
    bool isFlushed =
        flushes && terms.is(term, Op::Constant) && !terms.isConstant(term, 0) &&
        std::abs(terms[term].constant()) < (type == ElementType::F16 ? 0x1p-14f : FLT_MIN);
    return isFlushed ? terms.constant(0) : term;
  }

  ElementType type;
  bool flushes;
};

using Arithmetic = Term (*)(Terms &, const Term *);

template <Op op>
Term applyOp(Terms &terms, const Term *x) {
  return terms.apply(op, x[0], arityOf(op) > 1 ? x[1] : 0);
}

Term multiplyAdd(Terms &terms, const Term *x) {
  return terms.apply(Op::Add, terms.apply(Op::Multiply, x[0], x[1]), x[2]);
}

Term reciprocal(Terms &terms, const Term *x) {
  return terms.apply(Op::Divide, terms.constant(1), x[0]);
}

Term reciprocalRoot(Terms &terms, const Term *x) {
  return terms.apply(Op::Divide, terms.constant(1), terms.apply(Op::Sqrt, x[0]));
}

constexpr struct {
  std::string_view name;
  size_t arity;
  Arithmetic compute;
} arithmetic[] = {
    {"add", 2, applyOp<Op::Add>},
    {"sub", 2, applyOp<Op::Subtract>},
    {"mul", 2, applyOp<Op::Multiply>},
    {"div", 2, applyOp<Op::Divide>},
    {"max", 2, applyOp<Op::Max>},
    {"min", 2, applyOp<Op::Min>},
    {"neg", 1, applyOp<Op::Negate>},
    {"abs", 1, applyOp<Op::Abs>},
    {"ex2", 1, applyOp<Op::Exp2>},
    {"lg2", 1, applyOp<Op::Log2>},
    {"tanh", 1, applyOp<Op::Tanh>},
    {"sqrt", 1, applyOp<Op::Sqrt>},
    {"fma", 3, multiplyAdd},
    {"mad", 3, multiplyAdd},
    {"rcp", 1, reciprocal},
    {"rsqrt", 1, reciprocalRoot},
};

} // namespace

static Term saturate(Terms &terms, Term value) {
  return terms.apply(Op::Min, terms.apply(Op::Max, value, terms.constant(0)), terms.constant(1));
}

/// Rounds the f32 that `compute` gives for each element of the result, and packs those.
template <typename Compute>
static Value writeElements(Terms &terms, ElementType type, bool isPair, Compute compute) {
  auto element = [&](int half) {
    return writeTerm(terms, terms.convert(compute(half), type), type);
  };
  Value result = element(0);
  if (isPair)
    result.setHalf(1, element(1), 0);
  return result;
}

/// Whether it is scaled so far down that flushing subnormals could clear ordinary values.
static bool isNearUnderflow(const Terms &terms, Term term) {
  constexpr float least = 0x1p-40f;
  const Node &node = terms[term];
  if ((node.op == Op::Multiply || node.op == Op::Divide) && terms.is(node.b, Op::Constant)) {
    float factor = node.op == Op::Multiply ? terms[node.b].bound : 1 / terms[node.b].bound;
    if (factor > 0 && factor < least)
      return true;
  }
  return node.op != Op::Constant && node.bound < least;
}

static Rule findArithmetic(const Site &site, Format format) {
  for (const auto &[name, arity, compute] : arithmetic) {
    if (name != site.name || site.decoder.operandCount() != arity + 1 || site.types.size() != 1 ||
        !site.hasOnly({"rn", "ftz", "approx", "full", "sat"}))
      continue;
    return [format, compute, isPair = isPacked(site.types[0]),
            saturates = site.has("sat")](BlockTrace &block, Sources sources, Value *results) {
      Terms &terms = block.terms;
      results[0] = writeElements(terms, format.type, isPair, [&](int half) {
        Term operands[3];
        for (size_t index = 0; index < sources.size(); ++index)
          operands[index] = format.read(terms, sources[index], half);
        Term result = compute(terms, operands);
        if (format.flushes && isNearUnderflow(terms, result))
          return terms.unknown("scales data down to where it is flushed to 0");
        return saturates ? saturate(terms, result) : result;
      });
    };
  }
  return nullptr;
}

static Rule findConversion(const Site &site, Format from) {
  std::optional<ElementType> to = floatTypeOf(site.types.front());
  if (!to || isPacked(site.types.back()) || !site.hasOnly({"rn", "ftz", "sat"}))
    return nullptr;
  from.flushes &= from.type == ElementType::F32;
  return [from, to = *to, isPair = isPacked(site.types.front()),
          saturates = site.has("sat")](BlockTrace &block, Sources sources, Value *results) {
    // Of two sources, the first is the high half.
    results[0] = writeElements(block.terms, to, isPair, [&](int half) {
      Term value = from.read(block.terms, sources[isPair ? 1 - half : 0]);
      return saturates ? saturate(block.terms, value) : value;
    });
  };
}

/// Gives a constant that compares with `other` as `term` does on all inputs, if there is one, and
/// otherwise `term`. This decides a softmax's guards: a maximum is finite, and a sum is not 0.
static Term standIn(BlockTrace &block, Term term, Term other) {
  Terms &terms = block.terms;
  const Node node = terms[term];
  if (node.op == Op::Constant || (other != term && !terms.is(other, Op::Constant)))
    return term;
  auto decideWithin = [&](float least, float most) {
    float bound = terms[other].constant();
    return other != term && bound >= least && bound <= most ? term : terms.constant(1);
  };
  if (!node.mayBeSpecial())
    return decideWithin(-FLT_MAX, FLT_MAX);
  if (!node.has(Node::HasWeight) || node.has(Node::IsPastSum))
    return term;
  try {
    // The greatest weight is 1. The factors leave room for rounding.
    return decideWithin(0.5f, 2.f * float(block.countKeys(node.op == Op::Abs ? node.a : term)));
  } catch (const Error &why) {
    return terms.unknown(fmt::format("tests what is no whole sum of weights: {}", why.what()));
  }
}

/// A test that ends in `u` also holds if an operand is NaN.
static Term compare(Terms &terms, std::string_view test, Term a, Term b) {
  static constexpr std::pair<std::string_view, std::string_view> complements[] = {
      {"equ", "ne"}, {"neu", "eq"}, {"ltu", "ge"}, {"leu", "gt"},
      {"gtu", "le"}, {"geu", "lt"}, {"nan", "num"}};
  if (test == "eq")
    return terms.apply(Op::Equal, a, b);
  if (test == "lt" || test == "le")
    return terms.apply(test == "lt" ? Op::Less : Op::LessOrEqual, a, b);
  if (test == "gt" || test == "ge")
    return compare(terms, test == "gt" ? "lt" : "le", b, a);
  if (test == "ne")
    return terms.apply(Op::Or, compare(terms, "lt", a, b), compare(terms, "gt", a, b));
  if (test == "num")
    return terms.apply(Op::And, compare(terms, "eq", a, a), compare(terms, "eq", b, b));
  for (auto [name, complement] : complements)
    if (name == test)
      return terms.apply(Op::Not, compare(terms, complement, a, b));
  return terms.unknown("compares floats as if they were integers");
}

static Term readTruth(Terms &terms, const Value &value) {
  return value.isData() ? readTerm(terms, value, ElementType::Bool)
                        : terms.constant(value.bits != 0);
}

static Value writeTruth(const Terms &terms, Term term) {
  return writeTerm(terms, term, ElementType::Bool);
}

static Term combine(Terms &terms, std::string_view logic, Term a, Term b) {
  if (logic != "xor")
    return terms.apply(logic == "and" ? Op::And : Op::Or, a, b);
  return terms.apply(Op::And, terms.apply(Op::Or, a, b),
                     terms.apply(Op::Not, terms.apply(Op::And, a, b)));
}

static Rule findComparison(const Site &site, Format format) {
  std::string_view test, logic;
  for (std::string_view modifier : site.modifiers)
    if (modifier != "ftz")
      (modifier == "and" || modifier == "or" || modifier == "xor" ? logic : test) = modifier;
  if (isPacked(site.types.back()) || site.operands(0).size() != 1)
    return nullptr;
  return [=](BlockTrace &block, Sources sources, Value *results) {
    Terms &terms = block.terms;
    Term a = format.read(terms, sources[0]), b = format.read(terms, sources[1]);
    Term holds = compare(terms, test, standIn(block, a, b), standIn(block, b, a));
    if (!logic.empty())
      holds = combine(terms, logic, holds, readTruth(terms, sources[2]));
    results[0] = writeTruth(terms, holds);
  };
}

static Rule findLogic(const Site &site) {
  if (site.name != "not" && site.name != "and" && site.name != "or" && site.name != "xor")
    return nullptr;
  return [name = site.name](BlockTrace &block, Sources sources, Value *results) {
    Terms &terms = block.terms;
    Term first = readTruth(terms, sources[0]);
    results[0] = writeTruth(terms, name == "not"
                                       ? terms.apply(Op::Not, first)
                                       : combine(terms, name, first, readTruth(terms, sources[1])));
  };
}

Value choose(Terms &terms, const Value &condition, const Value &a, const Value &b,
             const Operand &result) {
  if (!condition.isData())
    return condition.bits ? a : b;
  Term holds = readTruth(terms, condition);
  if (result.isPredicate)
    return writeTruth(
        terms, terms.apply(Op::Or, terms.apply(Op::And, holds, readTruth(terms, a)),
                           terms.apply(Op::And, terms.apply(Op::Not, holds), readTruth(terms, b))));
  if (result.halves != 2)
    return Value::ofUnknown(unknownFrom(terms, condition, "lets data choose what is no f32"));
  constexpr ElementType f32 = ElementType::F32;
  return writeTerm(terms, terms.select(holds, readTerm(terms, a, f32), readTerm(terms, b, f32)),
                   f32);
}

Rule findFloatRule(const Site &site) {
  if (site.types.empty())
    return nullptr;
  if (site.types.back() == sim::Type::Pred)
    return findLogic(site);
  if (site.name == "selp")
    return [result = site.operands(0)[0]](BlockTrace &block, Sources sources, Value *results) {
      results[0] = choose(block.terms, sources[2], sources[0], sources[1], result);
    };
  std::optional<ElementType> type = floatTypeOf(site.types.back());
  if (!type)
    return nullptr;
  Format format{*type, site.has("ftz")};
  if (site.name == "cvt")
    return findConversion(site, format);
  return site.name == "setp" ? findComparison(site, format) : findArithmetic(site, format);
}

} // namespace warpsmith::retarget
