// What is known about the values of symbols and coordinates, and what follows from it for a Dim.

#pragma once

#include "dialects/symbolic/Dim.h"

#include <map>

namespace warpsmith {

/// Both ends are included. The limits of int64_t stand for "no bound".
struct Interval {
  int64_t lo = INT64_MIN;
  int64_t hi = INT64_MAX;

  bool operator==(const Interval &) const = default;
};

/// Every answer is sound and none is complete: "false" means "not proved". What is said about a Dim
/// holds wherever its coordinates are inside their extents and its divisors are not zero.
class Ranges {
public:
  using Symbols = std::map<std::string, Interval, std::less<>>;

  void setSymbol(llvm::StringRef name, Interval range) { symbolRanges[name.str()] = range; }
  /// A symbol with no stated range is only known to be non-negative.
  Interval getSymbol(llvm::StringRef name) const;
  const Symbols &symbols() const { return symbolRanges; }

  /// These ranges with coordinate `i` in `[0, domain[i])`. The extents hold no coordinates.
  Ranges withDomain(llvm::ArrayRef<Dim> domain) const;
  llvm::ArrayRef<Dim> domain() const { return extents; }

  /// Interval arithmetic, term by term; it saturates.
  Interval bounds(const Dim &dim) const;

  /// Reasons symbolically, so it knows that `seq - 1 - i1` and `mod(i0, seq)` are not negative.
  bool provablyNonNegative(const Dim &dim) const;
  bool provablyLessOrEqual(const Dim &a, const Dim &b) const;
  bool provablyLess(const Dim &a, const Dim &b) const { return provablyLessOrEqual(a + 1, b); }

  /// Resolves `min`, `max` and `floordiv` where the ranges decide them, and replaces symbols and
  /// coordinates that have a single value.
  Dim simplify(const Dim &dim) const;

private:
  Symbols symbolRanges;
  Dims extents;
};

} // namespace warpsmith
