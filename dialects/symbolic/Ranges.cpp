#include "dialects/symbolic/Ranges.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <limits>

namespace warpsmith {
namespace {

using Kind = Atom::Kind;

// Interval arithmetic

/// Holds every int64_t exactly, and the infinities too.
using Extended = long double;
static_assert(std::numeric_limits<Extended>::digits >= 64);
constexpr Extended infinity = std::numeric_limits<Extended>::infinity();

Extended low(Interval a) { return a.lo == INT64_MIN ? -infinity : Extended(a.lo); }
Extended high(Interval a) { return a.hi == INT64_MAX ? infinity : Extended(a.hi); }

Interval saturate(Extended lo, Extended hi) {
  auto clamp = [](Extended x) {
    return static_cast<int64_t>(std::clamp<Extended>(x, INT64_MIN, INT64_MAX));
  };
  return {clamp(lo), clamp(hi)};
}

Interval add(Interval a, Interval b) { return saturate(low(a) + low(b), high(a) + high(b)); }

Interval multiply(Interval a, Interval b) {
  auto times = [](Extended x, Extended y) { return x == 0 || y == 0 ? 0 : x * y; };
  auto [lo, hi] = std::minmax({times(low(a), low(b)), times(low(a), high(b)),
                               times(high(a), low(b)), times(high(a), high(b))});
  return saturate(lo, hi);
}

Interval divide(Interval a, Interval b) {
  if (b.lo < 0)
    return {};
  int64_t least = std::max<int64_t>(b.lo, 1);
  int64_t most = std::max<int64_t>(b.hi, 1);
  return {a.lo == INT64_MIN ? a.lo : llvm::divideFloorSigned(a.lo, a.lo < 0 ? least : most),
          a.hi == INT64_MAX ? a.hi : llvm::divideFloorSigned(a.hi, a.hi < 0 ? most : least)};
}

Interval boundsOf(const Atom &atom, const Ranges &ranges) {
  if (atom.kind == Kind::Symbol)
    return ranges.getSymbol(atom.name);
  if (atom.kind == Kind::Coordinate) {
    if (atom.index >= ranges.domain().size())
      return {0, INT64_MAX};
    return {0, std::max<int64_t>(ranges.bounds(ranges.domain()[atom.index] - 1).hi, 0)};
  }
  Interval a = ranges.bounds(atom.lhs);
  Interval b = ranges.bounds(atom.rhs);
  if (atom.kind == Kind::FloorDiv)
    return divide(a, b);
  if (atom.kind == Kind::Min)
    return {std::min(a.lo, b.lo), std::min(a.hi, b.hi)};
  return {std::max(a.lo, b.lo), std::max(a.hi, b.hi)};
}

// Proofs

unsigned sizeOf(const Atom &atom) {
  unsigned count = 1;
  for (const Dim *operand : {&atom.lhs, &atom.rhs})
    operand->walk([&](const Atom &) { ++count; });
  return count;
}

/// Proves `dim >= 0` by eliminating one atom at a time: where `dim` is `slope*atom + rest` and the
/// sign of the slope is known, the atom is replaced by its worst case.
class Prover {
public:
  explicit Prover(const Ranges &ranges) : ranges(ranges) {}

  bool prove(const Dim &dim) {
    Interval bounds = ranges.bounds(dim);
    if (bounds.lo >= 0)
      return true;
    if (bounds.hi < 0 || dim.hasOverflowed() || isLinearInSymbols(dim) || --steps < 0)
      return false;
    const Atom &atom = outermostAtom(dim);
    auto [slope, rest] = dim.splitMultiples(Dim::of(atom));
    if (atom.kind == Kind::Min || atom.kind == Kind::Max)
      return proveExtremum(atom, slope, rest);
    if (prove(slope))
      return proveAtLowest(atom, slope, rest);
    return prove(-slope) && proveAtHighest(atom, slope, rest);
  }

private:
  /// The bounds of such a sum are reached, so there is no more to be proved.
  static bool isLinearInSymbols(const Dim &dim) {
    return llvm::all_of(dim.terms(), [](const Term &term) {
      return term.factors.empty() ||
             (term.factors.size() == 1 && term.factors.front().kind == Kind::Symbol);
    });
  }

  /// An atom's bounds mention only atoms that come after it in this order.
  static const Atom &outermostAtom(const Dim &dim) {
    const Atom *best = dim.terms().front().factors.data();
    auto rank = [](const Atom &atom) {
      bool varies =
          atom.kind == Kind::Coordinate || atom.lhs.hasCoordinates() || atom.rhs.hasCoordinates();
      return std::tuple(varies, sizeOf(atom));
    };
    for (const Term &term : dim.terms())
      for (const Atom &atom : term.factors)
        if (rank(atom) > rank(*best))
          best = &atom;
    return *best;
  }

  bool proveExtremum(const Atom &atom, const Dim &slope, const Dim &rest) {
    bool first = prove(slope * atom.lhs + rest);
    bool second = prove(slope * atom.rhs + rest);
    if (first == second)
      return first;
    return prove(atom.kind == Kind::Max ? slope : -slope);
  }

  bool proveAtLowest(const Atom &atom, const Dim &slope, const Dim &rest) {
    if (atom.kind != Kind::FloorDiv)
      return prove(slope * boundsOf(atom, ranges).lo + rest);
    return prove(atom.rhs) && (proveScaled(atom.lhs - atom.rhs + 1, atom.rhs, slope, rest) ||
                               (prove(atom.lhs) && prove(rest)));
  }

  bool proveAtHighest(const Atom &atom, const Dim &slope, const Dim &rest) {
    if (atom.kind == Kind::FloorDiv)
      return prove(atom.rhs) && proveScaled(atom.lhs, atom.rhs, slope, rest);
    if (atom.kind == Kind::Coordinate && atom.index < ranges.domain().size())
      return prove(slope * (ranges.domain()[atom.index] - 1) + rest);
    int64_t highest = boundsOf(atom, ranges).hi;
    return highest != INT64_MAX && prove(slope * highest + rest);
  }

  /// Proves `slope*q + rest >= 0`, given the worst case of `divisor*q`.
  bool proveScaled(const Dim &worst, const Dim &divisor, const Dim &slope, const Dim &rest) {
    if (std::optional<Dim> multiple = slope.divideExactly(divisor))
      return prove(*multiple * worst + rest);
    // An integer above -1 is not negative.
    return prove(slope * worst + divisor * rest + divisor - 1);
  }

  const Ranges &ranges;
  int steps = 200;
};

// Simplification

/// Divisors `g` of `divisor` for which the dividend might be `g*x + r` with `r` below `g`.
Dims candidateRadices(const Dim &dividend, const Dim &divisor) {
  Dim content = commonFactor(divisor, 0);
  Dim primitive = *divisor.divideExactly(content);
  Dims radices;
  for (const Term &term : dividend.terms()) {
    Dim shared = commonFactor(Dim::sum({term}), content);
    for (const Dim &radix : {shared * primitive, shared})
      if (radix != 1 && radix != divisor && !llvm::is_contained(radices, radix))
        radices.push_back(radix);
  }
  return radices;
}

std::optional<Dim> simplifyQuotient(const Dim &a, const Dim &b, const Ranges &ranges) {
  if (!ranges.provablyNonNegative(b))
    return std::nullopt;
  auto isDigit = [&](const Dim &digit, const Dim &radix) {
    // Avoid `provablyLess`, which assumes that both sides fit in 64 bits.
    return ranges.provablyNonNegative(digit) && ranges.provablyNonNegative(radix - digit - 1);
  };
  for (int64_t quotient : {0, 1, -1})
    if (isDigit(a - quotient * b, b))
      return quotient;
  for (const Dim &radix : candidateRadices(a, b)) {
    auto [high, low] = a.splitMultiples(radix);
    if (high != 0 && isDigit(low, radix))
      return ranges.simplify(floorDiv(high, *b.divideExactly(radix)));
  }
  return std::nullopt;
}

std::optional<Dim> simplifyAtom(const Atom &atom, const Ranges &ranges) {
  // A row that may be empty keeps its coordinate, or its accesses would look row-uniform.
  if (atom.kind == Kind::Coordinate) {
    bool isUnit = atom.index < ranges.domain().size() && ranges.domain()[atom.index] == 1;
    return isUnit ? std::optional<Dim>(0) : std::nullopt;
  }
  if (Interval bounds = boundsOf(atom, ranges);
      bounds.lo == bounds.hi && bounds.lo != INT64_MIN && bounds.hi != INT64_MAX)
    return bounds.lo;
  if (atom.isLeaf())
    return std::nullopt;
  if (atom.kind == Kind::FloorDiv)
    return simplifyQuotient(atom.lhs, atom.rhs, ranges);
  if (ranges.provablyLessOrEqual(atom.lhs, atom.rhs))
    return atom.kind == Kind::Min ? atom.lhs : atom.rhs;
  if (ranges.provablyLessOrEqual(atom.rhs, atom.lhs))
    return atom.kind == Kind::Min ? atom.rhs : atom.lhs;
  return std::nullopt;
}

} // namespace

Interval Ranges::getSymbol(llvm::StringRef name) const {
  auto found = symbolRanges.find(std::string_view(name));
  return found == symbolRanges.end() ? Interval{0, INT64_MAX} : found->second;
}

Ranges Ranges::withDomain(llvm::ArrayRef<Dim> domain) const {
  Ranges ranges = *this;
  ranges.extents.assign(domain.begin(), domain.end());
  return ranges;
}

Interval Ranges::bounds(const Dim &dim) const {
  if (dim.hasOverflowed())
    return {};
  if (std::optional<int64_t> constant = dim.getConstant())
    return {*constant, *constant};
  Interval sum{0, 0};
  for (const Term &term : dim.terms()) {
    Interval value{term.coefficient, term.coefficient};
    for (const Atom &atom : term.factors)
      value = multiply(value, boundsOf(atom, *this));
    sum = add(sum, value);
  }
  return sum;
}

bool Ranges::provablyNonNegative(const Dim &dim) const { return Prover(*this).prove(dim); }

bool Ranges::provablyLessOrEqual(const Dim &a, const Dim &b) const {
  if (a.hasOverflowed() || b.hasOverflowed())
    return false;
  // The difference may overflow where the bounds do not.
  return bounds(a).hi <= bounds(b).lo || provablyNonNegative(b - a);
}

Dim Ranges::simplify(const Dim &dim) const {
  // Resolving one atom can rebuild those around it into new ones.
  constexpr int maxRounds = 4;
  Dim current = dim;
  for (int round = 0; round < maxRounds; ++round) {
    Dim next = current.substitute([&](const Atom &atom) { return simplifyAtom(atom, *this); });
    if (next == current || next.hasOverflowed())
      break;
    current = next;
  }
  return current;
}

} // namespace warpsmith
