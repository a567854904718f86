// A schedule does its index arithmetic in Dims, which cancel and simplify as it goes. This turns
// them into scalar code: 32-bit wherever the ranges allow, with everything that depends only on
// the model's symbols left to the host.

#pragma once

#include "dialects/symbolic/Ranges.h"

#include "mlir/IR/ImplicitLocOpBuilder.h"

#include <functional>
#include <map>

namespace warpsmith::schedules {

/// Whether no coordinate is divided or clamped.
bool isLinear(const Dim &value);

/// What a kernel takes for granted about dynamic extents, because it only runs at such sizes.
class Assumptions {
public:
  void addMultiple(const Dim &extent, int64_t of);
  void addValue(llvm::StringRef symbol, int64_t value) {
    replacements.emplace_back(Dim::symbol(symbol), value);
  }

  /// The same value, in a form that shows what is assumed, as in its `knownDivisor`.
  Dim refine(Dim value) const;

private:
  llvm::SmallVector<std::pair<Dim, Dim>, 2> replacements;
};

class Indices {
public:
  /// `fromHost` gives the kernel argument that holds an expression over symbols.
  Indices(mlir::ImplicitLocOpBuilder &builder, Ranges ranges,
          std::function<mlir::Value(const Dim &, mlir::Type)> fromHost);

  /// Inside a scalar region: the element's place in its fragment.
  static constexpr unsigned rowCoordinate = 0, columnCoordinate = 1;
  static Dim row() { return Dim::coordinate(rowCoordinate); }
  static Dim column() { return Dim::coordinate(columnCoordinate); }
  void enterRegion(mlir::Value row, int rows, mlir::Value column, int columns);

  /// A Dim that stands for `value`, which lies in `[0, limit)`.
  Dim bind(mlir::Value value, const Dim &limit);
  /// Computes `value` here, once. It lies in `[0, limit)`.
  Dim let(const Dim &value, const Dim &limit);
  /// A Dim that stands for `value`, which lies in `[0, limit)` and is computed wherever it is used.
  /// Unlike `let`, it may depend on the element, and unlike the value itself, its range is known.
  Dim name(const Dim &value, const Dim &limit);
  /// Puts the named values back.
  Dim expand(const Dim &value) const;
  /// Resolves what the ranges decide, if any value is named.
  Dim simplify(const Dim &value) const;
  /// The same, whether or not any is.
  Dim reduce(const Dim &value) const { return ranges().simplify(value); }
  /// Splits an index into the coordinates of `extents`, of which the last varies fastest.
  static Dims delinearize(Dim index, llvm::ArrayRef<Dim> extents);

  /// The loader refuses a run in which an expression over symbols does not fit its `i32`.
  mlir::Value i32(const Dim &value) { return emit(value, 32); }
  mlir::Value i64(const Dim &value) { return emit(value, 64); }
  /// Emits `value` as an i32 if that is sure to hold it, and otherwise as an i64.
  mlir::Value narrowest(const Dim &value) { return emit(value, bitsFor(value)); }
  mlir::Value isNonNegative(const Dim &value);
  /// Whether no guard is negative. Null if the ranges prove it.
  mlir::Value allHold(llvm::ArrayRef<Dim> guards);

  Assumptions assumed;
  /// Whether to divide by a dynamic extent by multiplying with its reciprocal. That takes another
  /// argument, and pays where every few elements need a division.
  bool usesReciprocals = false;

private:
  Ranges ranges() const { return symbols.withDomain(limits); }
  unsigned bitsFor(const Dim &value) const;
  mlir::Value emit(const Dim &value, unsigned bits);
  mlir::Value emitUniform(const Dim &value, unsigned bits);
  mlir::Value emit(const Atom &atom);
  mlir::Value emitQuotient(const Dim &dividend, const Dim &divisor);
  mlir::Value resize(mlir::Value value, unsigned bits);

  mlir::ImplicitLocOpBuilder &builder;
  Ranges symbols;
  std::function<mlir::Value(const Dim &, mlir::Type)> fromHost;
  /// The value and the bound of each coordinate. One that is named has a definition instead.
  llvm::SmallVector<mlir::Value> variables;
  Dims limits;
  std::map<unsigned, Dim> definitions;
};

} // namespace warpsmith::schedules
