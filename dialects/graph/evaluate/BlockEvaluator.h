// Runs a block of an op-kind's scalar code one row at a time, each op over the whole row.

#pragma once

#include "dialects/graph/OpKinds.h"
#include "dialects/graph/evaluate/Evaluate.h"

namespace warpsmith::graph {

using Row = std::vector<Scalar>;

/// The tensors that a block reads and writes.
struct BlockMemory {
  llvm::ArrayRef<const Array *> operands;
  llvm::SmallVector<Array, 1> results;
  /// Which elements of each result have been stored.
  llvm::SmallVector<std::vector<bool>, 1> stored;
  /// If present, stores are listed here, and the results have shapes but no elements.
  std::optional<std::vector<Store>> log;
};

class BlockEvaluator {
public:
  BlockEvaluator(OpKind op, mlir::Block &block, BlockMemory &memory, const SymbolValues &symbols);

  Row &rowOf(mlir::Value value) { return rows.find(value)->second; }

  /// Runs the row that starts at `point`, once the rows of the block's arguments are filled in.
  mlir::LogicalResult run(const Extents &point, int64_t length);

private:
  /// An expression without symbols, evaluated along a row.
  class RowExpression {
  public:
    RowExpression(const Dim &dim, unsigned last);

    /// `point` is the start of the row.
    void evaluate(Extents point, int64_t length);

    std::vector<int64_t> values;

  private:
    Dim dim;
    std::optional<int64_t> stride;
  };

  struct Step {
    mlir::Operation *op;
    bool isUniform;
    ScalarFunction function;
    llvm::SmallVector<RowExpression, 1> expressions;
    /// For the store of a moment: the rows of its piece so far.
    std::vector<Row> piece;
  };

  mlir::LogicalResult execute(const Step &step, int64_t count, int64_t length);
  mlir::LogicalResult execute(StoreOp store, const Step &step, const Row &values, int64_t count);
  mlir::LogicalResult addToPiece(StoreOp store, Step &step, int64_t row, int64_t count);
  void apply(const Step &step, Row &result);
  void accumulate(mlir::Operation *op, int64_t length, Row &result);
  /// Calls `visit(i, offset)` for each point of the row at which the access happens.
  mlir::LogicalResult
  forEachAccess(const Step &step, const Address &address, const Array &tensor, int64_t count,
                llvm::function_ref<mlir::LogicalResult(int64_t, int64_t)> visit);

  BlockMemory &memory;
  bool isInPlace;
  /// M, in a product.
  int64_t rowCount = 0;
  std::vector<Step> steps;
  llvm::DenseMap<mlir::Value, Row> rows;
};

} // namespace warpsmith::graph
