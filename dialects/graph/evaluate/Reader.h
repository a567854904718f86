// Reads the operands of an op-kind from outside its body: factors, scales and mask spans.

#pragma once

#include "dialects/graph/evaluate/BlockEvaluator.h"

namespace warpsmith::graph {

/// An access outside an operand fails, with a diagnostic.
class Reader {
public:
  using Point = llvm::ArrayRef<int64_t>;

  Reader(mlir::Operation *op, llvm::ArrayRef<const Array *> operands, const SymbolValues &symbols)
      : op(op), operands(operands), symbols(symbols) {}

  int64_t valueOf(const Dim &dim, Point point = {}) const {
    return evaluateDim(dim, symbols, point);
  }

  mlir::LogicalResult readRow(MatrixAttr matrix, Point point, int64_t row, Row &into) const;
  /// Leaves `into` as it is if there is no such place.
  mlir::LogicalResult read(PlaceAttr place, Point point, Row &into) const;

  /// Adds `left` times the matrix to `sums`, each in the order of the matrix's rows.
  mlir::LogicalResult multiply(const Row &left, MatrixAttr matrix, Point point, Row &sums) const;

private:
  mlir::LogicalResult checkInside(const Array &source, int64_t offset) const;
  mlir::LogicalResult read(unsigned operand, int64_t offset, int64_t stride, Row &into) const;
  mlir::LogicalResult readWindow(MatrixAttr matrix, Point point, int64_t row, Row &into) const;

  mlir::Operation *op;
  llvm::ArrayRef<const Array *> operands;
  const SymbolValues &symbols;
};

} // namespace warpsmith::graph
