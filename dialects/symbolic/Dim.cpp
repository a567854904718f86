#include "dialects/symbolic/Dim.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <numeric>

using llvm::ArrayRef;
using llvm::StringRef;

namespace warpsmith {

struct Dim::Storage {
  std::vector<Term> terms;
  llvm::hash_code hash = llvm::hash_code(0);
  unsigned coordinateCount = 0;
  bool overflowed = false;
};

namespace {

using Kind = Atom::Kind;

/// Graded lexicographic order, which multiplication preserves; long division relies on that.
std::strong_ordering compareFactors(const Term &a, const Term &b) {
  if (a.factors.size() != b.factors.size())
    return b.factors.size() <=> a.factors.size();
  return a.factors <=> b.factors;
}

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

Dim combine(Kind kind, const Dim &lhs, const Dim &rhs) {
  return kind == Kind::FloorDiv ? floorDiv(lhs, rhs) : extremum(kind, lhs, rhs);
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

// Construction

Dim::Dim(int64_t constant) {
  if (constant != 0)
    *this = sum({Term{constant, {}}});
}

Dim Dim::symbol(StringRef name) { return of({.kind = Kind::Symbol, .name = name.str()}); }
Dim Dim::coordinate(unsigned index) { return of({.kind = Kind::Coordinate, .index = index}); }
Dim Dim::of(const Atom &atom) { return sum({Term{1, {atom}}}); }

Dim Dim::overflow() {
  Dim dim;
  dim.storage = std::make_shared<Storage>(Storage{.overflowed = true});
  return dim;
}

Dim Dim::sum(std::vector<Term> terms) {
  std::ranges::sort(terms, [](const Term &a, const Term &b) { return compareFactors(a, b) < 0; });
  Storage merged;
  for (Term &term : terms) {
    if (merged.terms.empty() || merged.terms.back().factors != term.factors)
      merged.terms.push_back(std::move(term));
    else if (int64_t &sum = merged.terms.back().coefficient;
             llvm::AddOverflow(sum, term.coefficient, sum))
      return overflow();
  }
  std::erase_if(merged.terms, [](const Term &term) { return term.coefficient == 0; });

  for (const Term &term : merged.terms) {
    merged.hash = llvm::hash_combine(merged.hash, term.coefficient);
    for (const Atom &atom : term.factors) {
      merged.hash =
          llvm::hash_combine(merged.hash, atom.kind, atom.name, atom.index, atom.lhs, atom.rhs);
      merged.coordinateCount =
          std::max({merged.coordinateCount, atom.kind == Kind::Coordinate ? atom.index + 1 : 0,
                    atom.lhs.coordinateCount(), atom.rhs.coordinateCount()});
    }
  }
  Dim dim;
  if (!merged.terms.empty())
    dim.storage = std::make_shared<Storage>(std::move(merged));
  return dim;
}

// Queries

ArrayRef<Term> Dim::terms() const { return storage ? ArrayRef(storage->terms) : ArrayRef<Term>(); }
bool Dim::hasOverflowed() const { return storage && storage->overflowed; }
unsigned Dim::coordinateCount() const { return storage ? storage->coordinateCount : 0; }

int64_t Dim::constantTerm() const {
  return !terms().empty() && terms().back().factors.empty() ? terms().back().coefficient : 0;
}

std::optional<int64_t> Dim::getConstant() const {
  if (hasOverflowed() || (storage && !terms().front().factors.empty()))
    return std::nullopt;
  return constantTerm();
}

const Atom *Dim::getAtom() const {
  if (terms().size() != 1 || terms()[0].coefficient != 1 || terms()[0].factors.size() != 1)
    return nullptr;
  return terms()[0].factors.data();
}

std::optional<StringRef> Dim::getSymbol() const {
  if (const Atom *atom = getAtom(); atom && atom->kind == Kind::Symbol)
    return atom->name;
  return std::nullopt;
}

void Dim::walk(llvm::function_ref<void(const Atom &)> visit) const {
  for (const Term &term : terms()) {
    for (const Atom &atom : term.factors) {
      atom.lhs.walk(visit);
      atom.rhs.walk(visit);
      visit(atom);
    }
  }
}

bool Dim::dependsOn(unsigned coordinate) const {
  bool found = false;
  if (coordinate < coordinateCount())
    walk([&](const Atom &atom) {
      found |= atom.kind == Kind::Coordinate && atom.index == coordinate;
    });
  return found;
}

std::vector<std::string> Dim::symbols() const {
  std::vector<std::string> names;
  walk([&](const Atom &atom) {
    if (atom.kind == Kind::Symbol && !llvm::is_contained(names, atom.name))
      names.push_back(atom.name);
  });
  std::ranges::sort(names);
  return names;
}

bool operator==(const Dim &a, const Dim &b) {
  return a.storage == b.storage ||
         (hash_value(a) == hash_value(b) && a.hasOverflowed() == b.hasOverflowed() &&
          a.terms() == b.terms());
}

std::strong_ordering Dim::compare(const Dim &a, const Dim &b) {
  if (a.storage == b.storage)
    return std::strong_ordering::equal;
  for (auto [x, y] : llvm::zip(a.terms(), b.terms())) {
    if (auto order = compareFactors(x, y); order != 0)
      return order;
    if (x.coefficient != y.coefficient)
      return x.coefficient <=> y.coefficient;
  }
  // Zero, like the other constants, sorts after what is not constant.
  return std::pair(b.terms().size(), a.hasOverflowed()) <=>
         std::pair(a.terms().size(), b.hasOverflowed());
}

std::strong_ordering Atom::operator<=>(const Atom &other) const {
  if (auto order = std::tie(kind, index, name) <=> std::tie(other.kind, other.index, other.name);
      order != 0)
    return order;
  auto order = Dim::compare(lhs, other.lhs);
  return order != 0 ? order : Dim::compare(rhs, other.rhs);
}

llvm::hash_code hash_value(const Dim &dim) {
  return dim.storage ? dim.storage->hash : llvm::hash_code(0);
}

// Arithmetic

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
  if (std::optional<int64_t> divisor = b.getConstant()) {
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

// Substitution

Dim Dim::substitute(llvm::function_ref<std::optional<Dim>(const Atom &)> replacement) const {
  auto replace = [&](const Atom &atom) {
    Dim lhs = atom.lhs.substitute(replacement);
    Dim rhs = atom.rhs.substitute(replacement);
    Dim rebuilt = lhs == atom.lhs && rhs == atom.rhs ? of(atom) : combine(atom.kind, lhs, rhs);
    // New operands may bring out other atoms, whose leaves must not be replaced a second time.
    const Atom *same = rebuilt.getAtom();
    bool isOffered = same && (atom.isLeaf() || !same->isLeaf());
    return isOffered ? replacement(*same).value_or(rebuilt) : rebuilt;
  };
  if (isConstant() || hasOverflowed())
    return *this;
  Dim result;
  for (const Term &term : terms()) {
    Dim value = term.coefficient;
    for (const Atom &atom : term.factors)
      value *= replace(atom);
    result += value;
  }
  return result;
}

Dim Dim::substituteSymbols(llvm::function_ref<std::optional<Dim>(StringRef)> replacement) const {
  return substitute([&](const Atom &atom) {
    return atom.kind == Kind::Symbol ? replacement(atom.name) : std::nullopt;
  });
}

Dim Dim::substituteSymbol(StringRef name, const Dim &value) const {
  return substituteSymbols(
      [&](StringRef found) { return found == name ? std::optional(value) : std::nullopt; });
}

Dim Dim::substituteCoordinates(ArrayRef<Dim> values) const {
  if (!hasCoordinates())
    return *this;
  return substitute([&](const Atom &atom) {
    bool matches = atom.kind == Kind::Coordinate && atom.index < values.size();
    return matches ? std::optional(values[atom.index]) : std::nullopt;
  });
}

Dim Dim::substituteCoordinate(unsigned index, const Dim &value) const {
  if (!dependsOn(index))
    return *this;
  return substitute([&](const Atom &atom) {
    bool matches = atom.kind == Kind::Coordinate && atom.index == index;
    return matches ? std::optional(value) : std::nullopt;
  });
}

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
