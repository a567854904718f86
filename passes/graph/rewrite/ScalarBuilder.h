// Builds the ops of a scalar body, and keeps integer arithmetic symbolic for as long as it can.

#pragma once

#include "dialects/graph/OpKinds.h"
#include "dialects/graph/ScalarConstants.h"
#include "dialects/symbolic/Ranges.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace warpsmith::graph {

/// The expression that an i64 scalar is known to equal.
std::optional<Dim> asDim(mlir::Value value);

/// An index that comes from data gets a coordinate of its own, after those of the domain. It then
/// passes through views like any other, and turns back into arithmetic only in an address.
class ScalarBuilder : public mlir::ImplicitLocOpBuilder {
public:
  ScalarBuilder(mlir::Location loc, mlir::Block &block, const Ranges &ranges);

  /// Has the coordinates that come from data too.
  const Ranges &getRanges() const { return ranges; }

  /// The coordinate that an integer stands for on an axis: a negative one counts from the end, and
  /// one that is still outside is clamped.
  Dim subscript(mlir::Value integer, const Dim &extent);
  /// As `subscript`, and adds the guards that hold if nothing was clamped.
  Dim checkedSubscript(mlir::Value integer, const Dim &extent, Dims &guards);

  /// The same scalar, made to depend on a subscript that nothing else uses. A table of one row, or
  /// of equal elements, needs no subscript, and its check would be dropped.
  mlir::Value keepAlive(mlir::Value scalar, const Dim &subscript);

  /// As an i64.
  mlir::Value valueOf(const Dim &dim);
  mlir::Value isNonNegative(const Dim &dim);
  mlir::Value zero(mlir::Type type);
  Address address(unsigned tensor, const Dim &offset, llvm::ArrayRef<Dim> guards);

  /// Copies a scalar op, and folds it if possible.
  mlir::Value cloneFolded(mlir::Operation &op, mlir::IRMapping &mapping);
  /// Copies a check, which then applies only where `guards` hold.
  void cloneCheck(CheckOp op, mlir::IRMapping &mapping, llvm::ArrayRef<Dim> guards);

private:
  bool usesData(const Dim &dim) const { return dim.coordinateCount() > rank; }
  Dim addCoordinate(mlir::Value value, const Dim &extent);
  mlir::Value countFromStart(mlir::Value integer, const Dim &extent);
  mlir::Value valueOf(const Atom &atom);
  mlir::Value foldSymbolically(mlir::Operation *op);

  Ranges ranges;
  unsigned rank;
  /// The value of each coordinate from `rank` on.
  llvm::SmallVector<mlir::Value> fromData;
};

} // namespace warpsmith::graph
