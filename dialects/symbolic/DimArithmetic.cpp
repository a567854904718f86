// Arithmetic on Dims, with the simplifications that need no ranges, and on their values.

#include "dialects/symbolic/Dim.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <numeric>

using llvm::ArrayRef;

namespace warpsmith {
namespace {

using Kind = Atom::Kind;

std::optional<int64_t> checkedFloorDiv(int64_t a, int64_t b) {
  if (b == 0)
    return 0;
  if (b == -1)
    return llvm::checkedSub<int64_t>(0, a);
  return llvm::divideFloorSigned(a, b);
}

int64_t gcd(int64_t a, int64_t b) {
  uint64_t divisor = std::gcd(llvm::AbsoluteValue(a), llvm::AbsoluteValue(b));
  return static_cast<int64_t>(divisor > INT64_MAX ? divisor / 2 : divisor);
}

std::optional<Dim> divideTerm(const Term &a, const Term &b) {
  std::optional<int64_t> coefficient = checkedFloorDiv(a.coefficient, b.coefficient);
  if (!coefficient || llvm::checkedMul(*coefficient, b.coefficient) != a.coefficient ||
      !std::ranges::includes(a.factors, b.factors))
    return std::nullopt;
  Term quotient{*coefficient, {}};
  std::ranges::set_difference(a.factors, b.factors, std::back_inserter(quotient.factors));
  return Dim::sum({quotient});
}

/// What can be told of the sign with no ranges.
bool isPlainlyNonNegative(const Dim &dim) {
  auto isNonNegative = [](const Atom &atom) {
    if (atom.kind == Kind::Max)
      return isPlainlyNonNegative(atom.lhs) || isPlainlyNonNegative(atom.rhs);
    return isPlainlyNonNegative(atom.lhs) && isPlainlyNonNegative(atom.rhs);
  };
  return !dim.hasOverflowed() && llvm::all_of(dim.terms(), [&](const Term &term) {
    return term.coefficient > 0 && llvm::all_of(term.factors, isNonNegative);
  });
}

Dim makeAtom(Kind kind, const Dim &lhs, const Dim &rhs) {
  if (lhs.hasOverflowed() || rhs.hasOverflowed())
    return Dim::overflow();
  return Dim::of({.kind = kind, .lhs = lhs, .rhs = rhs});
}

Dim extremum(Kind kind, const Dim &a, const Dim &b) {
  bool wantsSmaller = kind == Kind::Min;
  if (a.isConstant() && b.isConstant())
    return (a.constantTerm() < b.constantTerm()) == wantsSmaller ? a : b;
  if (isPlainlyNonNegative(b - a))
    return wantsSmaller ? a : b;
  if (isPlainlyNonNegative(a - b))
    return wantsSmaller ? b : a;
  for (auto [outer, other] : {std::pair(&a, &b), std::pair(&b, &a)})
    if (const Atom *atom = outer->getAtom();
        atom && atom->kind == kind && (atom->lhs == *other || atom->rhs == *other))
      return *outer;
  // min(min(x, 0) + 4, 0) is min(x + 4, 0).
  for (auto [outer, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    if (!other->isConstant() || outer->terms().empty() || outer->terms().size() > 2)
      continue;
    Dim shift = outer->constantTerm(), inner = *outer - shift;
    if (const Atom *atom = inner.getAtom(); atom && atom->kind == kind && atom->rhs.isConstant())
      return extremum(kind, atom->lhs + shift, extremum(kind, atom->rhs + shift, *other));
  }
  return Dim::compare(a, b) < 0 ? makeAtom(kind, a, b) : makeAtom(kind, b, a);
}

/// `a / b` for a non-negative `b` of which no term of `a` is a multiple.
Dim divideRemainder(const Dim &a, const Dim &b) {
  // (g*x + r) / (g*c) is (x + r/g) / c.
  int64_t constant = a.constantTerm();
  Dim variable = a - constant;
  if (int64_t g = gcd(variable.knownDivisor(), b.knownDivisor()); g > 1 && variable != 0)
    return floorDiv(*variable.divideExactly(g) + floorDiv(constant, g), *b.divideExactly(g));

  // (x/d + y) / b is (x + d*y) / (d*b).
  for (const Term &term : a.terms()) {
    if (term.coefficient != 1 || term.factors.size() != 1)
      continue;
    const Atom &inner = term.factors.front();
    if (inner.kind != Kind::FloorDiv)
      continue;
    Dim merged = floorDiv(inner.lhs + inner.rhs * (a - Dim::of(inner)), inner.rhs * b);
    if (!merged.hasOverflowed())
      return merged;
  }
  return makeAtom(Kind::FloorDiv, a, b);
}

std::optional<int64_t> evaluateAtom(const Atom &atom, Dim::SymbolValues symbols,
                                    ArrayRef<int64_t> coordinates) {
  if (atom.kind == Kind::Symbol)
    return symbols(atom.name);
  if (atom.kind == Kind::Coordinate)
    return atom.index < coordinates.size() ? std::optional(coordinates[atom.index]) : std::nullopt;
  std::optional<int64_t> lhs = atom.lhs.evaluate(symbols, coordinates);
  std::optional<int64_t> rhs = atom.rhs.evaluate(symbols, coordinates);
  if (!lhs || !rhs)
    return std::nullopt;
  if (atom.kind == Kind::FloorDiv)
    return checkedFloorDiv(*lhs, *rhs);
  return atom.kind == Kind::Min ? std::min(*lhs, *rhs) : std::max(*lhs, *rhs);
}

} // namespace

// Operators

Dim operator+(const Dim &a, const Dim &b) {
  if (a.hasOverflowed() || b.hasOverflowed())
    return Dim::overflow();
  if (a.terms().empty() || b.terms().empty())
    return a.terms().empty() ? b : a;
  std::vector<Term> terms = a.terms();
  llvm::append_range(terms, b.terms());
  return Dim::sum(std::move(terms));
}

Dim operator*(const Dim &a, const Dim &b) {
  if (a.hasOverflowed() || b.hasOverflowed())
    return Dim::overflow();
  if (a.getConstant() == 1 || b.getConstant() == 1)
    return a.getConstant() == 1 ? b : a;
  // A short product of sums can have astronomically many terms.
  constexpr size_t mostTerms = 4096;
  if (a.terms().size() * b.terms().size() > mostTerms)
    return Dim::overflow();
  std::vector<Term> terms;
  for (const Term &x : a.terms()) {
    for (const Term &y : b.terms()) {
      Term &term = terms.emplace_back();
      if (llvm::MulOverflow(x.coefficient, y.coefficient, term.coefficient))
        return Dim::overflow();
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors));
    }
  }
  return Dim::sum(std::move(terms));
}

Dim operator-(const Dim &a) { return a * -1; }
Dim operator-(const Dim &a, const Dim &b) { return a == b && !a.hasOverflowed() ? 0 : a + -b; }

Dim floorDiv(const Dim &a, const Dim &b) {
  if (a.hasOverflowed() || b.hasOverflowed())
    return Dim::overflow();
  if (a == 0 || b == 0)
    return 0;
  if (a.isConstant() && b.isConstant()) {
    std::optional<int64_t> quotient = checkedFloorDiv(a.constantTerm(), b.constantTerm());
    return quotient ? Dim(*quotient) : Dim::overflow();
  }
  if (b.isConstant() && b.constantTerm() < 0)
    return floorDiv(-a, -b);
  if (auto [quotient, rest] = a.splitMultiples(b); quotient != 0)
    return quotient + floorDiv(rest, b);
  // The remainder of a larger divisor would leave the other terms no room in 64 bits.
  if (std::optional<int64_t> divisor = b.getConstant(); divisor && *divisor <= INT64_MAX / 2) {
    int64_t kept = llvm::mod(a.constantTerm(), *divisor);
    if (kept != a.constantTerm())
      return floorDiv(a.constantTerm(), b) + floorDiv(a - a.constantTerm() + kept, b);
  }
  if (Dim factor = commonFactor(a, b); factor != 1)
    return floorDiv(*a.divideExactly(factor), *b.divideExactly(factor));
  return isPlainlyNonNegative(b) ? divideRemainder(a, b) : makeAtom(Kind::FloorDiv, a, b);
}

Dim ceilDiv(const Dim &a, const Dim &b) { return floorDiv(a - 1, b) + 1; }
Dim mod(const Dim &a, const Dim &b) { return a - b * floorDiv(a, b); }
Dim min(const Dim &a, const Dim &b) { return extremum(Kind::Min, a, b); }
Dim max(const Dim &a, const Dim &b) { return extremum(Kind::Max, a, b); }

Dim product(ArrayRef<Dim> factors) {
  return std::accumulate(factors.begin(), factors.end(), Dim(1), std::multiplies<>());
}

Dim linearize(ArrayRef<Dim> index, ArrayRef<Dim> shape) {
  Dim position;
  for (auto [coordinate, extent] : llvm::zip_equal(index, shape))
    position = position * extent + coordinate;
  return position;
}

// Division

int64_t Dim::knownDivisor() const {
  int64_t divisor = hasOverflowed() ? 1 : 0;
  for (const Term &term : terms())
    divisor = gcd(divisor, term.coefficient);
  return divisor;
}

Dim commonFactor(const Dim &a, const Dim &b) {
  std::optional<std::vector<Atom>> shared;
  for (const Term &term : llvm::concat<const Term>(a.terms(), b.terms())) {
    std::vector<Atom> both;
    std::ranges::set_intersection(shared.value_or(term.factors), term.factors,
                                  std::back_inserter(both));
    shared = std::move(both);
  }
  if (!shared)
    return 1;
  return Dim::sum({Term{gcd(a.knownDivisor(), b.knownDivisor()), *shared}});
}

std::optional<Dim> Dim::divideExactly(const Dim &divisor) const {
  if (divisor.terms().empty())
    return std::nullopt;
  Dim quotient;
  Dim rest = *this;
  while (!rest.terms().empty()) {
    std::optional<Dim> step = divideTerm(rest.terms().front(), divisor.terms().front());
    if (!step)
      return std::nullopt;
    quotient += *step;
    Dim taken = *step * divisor;
    // Dropping the leading terms, rather than subtracting them, keeps INT64_MIN in range.
    rest = taken.hasOverflowed() ? taken
                                 : sum(rest.terms().drop_front()) - sum(taken.terms().drop_front());
  }
  return rest.hasOverflowed() ? std::nullopt : std::optional(quotient);
}

std::pair<Dim, Dim> Dim::splitMultiples(const Dim &divisor) const {
  if (divisor.terms().empty())
    return {0, *this};
  if (std::optional<Dim> quotient = divideExactly(divisor))
    return {*quotient, 0};
  Dim quotient;
  Dim rest = *this;
  for (const Term &term : terms()) {
    std::optional<Dim> step = divideTerm(term, divisor.terms().front());
    if (!step)
      continue;
    Dim smaller = rest - *step * divisor;
    if (!smaller.hasOverflowed() && smaller.terms().size() < rest.terms().size()) {
      quotient += *step;
      rest = smaller;
    }
  }
  return {quotient, rest};
}

std::optional<Dim> Dim::strideAlong(unsigned index) const {
  auto [stride, rest] = splitMultiples(coordinate(index));
  if (stride.dependsOn(index) || rest.dependsOn(index))
    return std::nullopt;
  return stride;
}

// Evaluation

std::optional<int64_t> Dim::evaluate(SymbolValues symbols, ArrayRef<int64_t> coordinates) const {
  if (hasOverflowed())
    return std::nullopt;
  int64_t total = 0;
  for (const Term &term : terms()) {
    int64_t value = term.coefficient;
    for (const Atom &atom : term.factors) {
      std::optional<int64_t> factor = evaluateAtom(atom, symbols, coordinates);
      if (!factor || llvm::MulOverflow(value, *factor, value))
        return std::nullopt;
    }
    if (llvm::AddOverflow(total, value, total))
      return std::nullopt;
  }
  return total;
}

} // namespace warpsmith
