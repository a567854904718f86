// The canonical form of a Dim, and what walks or rebuilds it. Arithmetic is in DimArithmetic.cpp.

#include "dialects/symbolic/Dim.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>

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

Dim combine(Kind kind, const Dim &lhs, const Dim &rhs) {
  if (kind == Kind::FloorDiv)
    return floorDiv(lhs, rhs);
  return kind == Kind::Min ? min(lhs, rhs) : max(lhs, rhs);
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
    if (atom.kind == Kind::Symbol)
      names.push_back(atom.name);
  });
  std::ranges::sort(names);
  names.erase(llvm::unique(names), names.end());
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

// Substitution

Dim Dim::substitute(llvm::function_ref<std::optional<Dim>(const Atom &)> replacement) const {
  auto replace = [&](const Atom &atom) {
    Dim lhs = atom.lhs.substitute(replacement);
    Dim rhs = atom.rhs.substitute(replacement);
    Dim rebuilt = lhs == atom.lhs && rhs == atom.rhs ? of(atom) : combine(atom.kind, lhs, rhs);
    // Rebuilding may simplify to other atoms, whose leaves must not be replaced a second time.
    const Atom *same = rebuilt.getAtom();
    bool isOffered = same && (atom.isLeaf() || !same->isLeaf());
    return isOffered ? replacement(*same).value_or(rebuilt) : rebuilt;
  };
  if (isConstant() || hasOverflowed())
    return *this;
  std::vector<Term> result;
  for (const Term &term : terms()) {
    Dim value = term.coefficient;
    for (const Atom &atom : term.factors)
      value *= replace(atom);
    if (value.hasOverflowed())
      return value;
    llvm::append_range(result, value.terms());
  }
  return sum(std::move(result));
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

} // namespace warpsmith
