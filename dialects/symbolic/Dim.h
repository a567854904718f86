// Symbolic integers. One type serves for tensor extents (`batch*seq`, `past + seq`) and for index
// expressions (`128*i0 + i1`).

#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/raw_ostream.h"

#include <fmt/format.h>

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace warpsmith {

struct Atom;
struct Term;

/// An immutable integer polynomial over atoms, in canonical form: like terms are merged and sorted,
/// so `==` proves equality. It needs no context, and a copy is a pointer copy.
///
/// Symbols and coordinates stand for non-negative values. Where a divisor is zero the value is
/// unspecified. Arithmetic whose coefficients leave 64 bits gives a Dim that `hasOverflowed()`, as
/// does all arithmetic on that.
class Dim {
public:
  Dim() = default;
  Dim(int64_t constant); // NOLINT(google-explicit-constructor)

  static Dim symbol(llvm::StringRef name);
  /// Iteration coordinate number `index` of an op-kind, printed `i0`, `i1`...
  static Dim coordinate(unsigned index);
  /// The sum of `terms`, whose atoms come from other Dims.
  static Dim sum(std::vector<Term> terms);
  static Dim of(const Atom &atom);
  static Dim overflow();

  /// Highest degree first and the constant last; none for zero.
  llvm::ArrayRef<Term> terms() const;
  std::optional<int64_t> getConstant() const;
  bool isConstant() const { return getConstant().has_value(); }
  /// The atom that this Dim consists of, if it is nothing else.
  const Atom *getAtom() const;
  /// The name of the symbol that this Dim consists of, if it is nothing else.
  std::optional<llvm::StringRef> getSymbol() const;
  int64_t constantTerm() const;
  bool hasOverflowed() const;

  bool dependsOn(unsigned coordinate) const;
  bool hasCoordinates() const { return coordinateCount() != 0; }
  /// One more than the highest coordinate that occurs.
  unsigned coordinateCount() const;
  /// The names of the symbols that occur, sorted, each once.
  std::vector<std::string> symbols() const;
  /// Visits every atom, operands first.
  void walk(llvm::function_ref<void(const Atom &)> visit) const;

  /// The greatest common divisor of the coefficients, which divides every value; 0 for zero.
  int64_t knownDivisor() const;
  /// The polynomial `q` with `q*divisor == *this`, if there is one.
  std::optional<Dim> divideExactly(const Dim &divisor) const;
  /// `{q, r}` with `q*divisor + r == *this`, where `q` takes the terms that are plain multiples.
  std::pair<Dim, Dim> splitMultiples(const Dim &divisor) const;
  /// `s` such that this is `s*coordinate + rest`, where neither depends on that coordinate.
  std::optional<Dim> strideAlong(unsigned coordinate) const;

  /// Replaces atoms, all at once and operands first; those given no replacement stay.
  Dim substitute(llvm::function_ref<std::optional<Dim>(const Atom &)> replacement) const;
  Dim substituteSymbols(llvm::function_ref<std::optional<Dim>(llvm::StringRef)> replacement) const;
  Dim substituteSymbol(llvm::StringRef name, const Dim &value) const;
  /// Replaces coordinate `i` by `values[i]`, all at once; higher coordinates stay.
  Dim substituteCoordinates(llvm::ArrayRef<Dim> values) const;
  Dim substituteCoordinate(unsigned index, const Dim &value) const;

  using SymbolValues = llvm::function_ref<std::optional<int64_t>(llvm::StringRef)>;
  /// Nothing if a symbol or coordinate has no value, or on overflow. Dividing by zero gives 0.
  std::optional<int64_t> evaluate(SymbolValues symbols,
                                  llvm::ArrayRef<int64_t> coordinates = {}) const;

  std::string str() const;
  void print(llvm::raw_ostream &os) const;
  /// Reads what `print` writes; parentheses are allowed too.
  static std::optional<Dim> parse(llvm::StringRef text);

  friend bool operator==(const Dim &a, const Dim &b);
  /// An arbitrary but fixed order, that of the canonical form. `Ranges` compares values.
  static std::strong_ordering compare(const Dim &a, const Dim &b);
  friend llvm::hash_code hash_value(const Dim &dim); // NOLINT(readability-identifier-naming)

private:
  struct Storage;
  /// Null for zero.
  std::shared_ptr<const Storage> storage;
};

/// An indivisible factor of a term: a symbol, a coordinate, a floordiv, a min or a max.
struct Atom {
  enum class Kind : uint8_t { Symbol, Coordinate, FloorDiv, Min, Max };

  Kind kind;
  std::string name;   ///< of a symbol
  unsigned index = 0; ///< of a coordinate
  Dim lhs, rhs;       ///< of the others

  bool isLeaf() const { return kind == Kind::Symbol || kind == Kind::Coordinate; }
  bool operator==(const Atom &) const = default;
  std::strong_ordering operator<=>(const Atom &other) const;
};

/// `coefficient * factors[0] * factors[1]...`, with the factors sorted.
struct Term {
  int64_t coefficient;
  std::vector<Atom> factors;

  bool operator==(const Term &) const = default;
};

Dim operator+(const Dim &a, const Dim &b);
Dim operator-(const Dim &a, const Dim &b);
Dim operator*(const Dim &a, const Dim &b);
Dim operator-(const Dim &a);
inline Dim &operator+=(Dim &a, const Dim &b) { return a = a + b; }
inline Dim &operator-=(Dim &a, const Dim &b) { return a = a - b; }
inline Dim &operator*=(Dim &a, const Dim &b) { return a = a * b; }

Dim floorDiv(const Dim &a, const Dim &b);
/// For a positive `b`.
Dim ceilDiv(const Dim &a, const Dim &b);
/// `a - b*floorDiv(a, b)`
Dim mod(const Dim &a, const Dim &b);
Dim min(const Dim &a, const Dim &b);
Dim max(const Dim &a, const Dim &b);
Dim product(llvm::ArrayRef<Dim> factors);
/// The row-major position of an index into a shape.
Dim linearize(llvm::ArrayRef<Dim> index, llvm::ArrayRef<Dim> shape);
/// The largest single term that divides every term of both.
Dim commonFactor(const Dim &a, const Dim &b);

using Dims = llvm::SmallVector<Dim, 4>;

llvm::raw_ostream &operator<<(llvm::raw_ostream &os, const Dim &dim);

} // namespace warpsmith

template <>
struct fmt::formatter<warpsmith::Dim> : formatter<string_view> {
  auto format(const warpsmith::Dim &dim, format_context &context) const {
    return formatter<string_view>::format(dim.str(), context);
  }
};
