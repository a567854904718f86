// Finds which columns of a projection each element of an attention's Q, K or V is made from.
//
// A rotary embedding makes two elements of a head from the same two columns. Which two differs
// between models, and so does the way it is spelled; so the pairs are found by evaluating the
// loads.

#pragma once

#include "passes/graph/refine/HeadNorm.h"

namespace warpsmith::graph {

/// A store of Q, K or V by a rows op, each of whose points needs one row of a product's result. A
/// *place* numbers the elements that are made from one such row.
struct AttentionInput {
  /// Nothing unless all rows are treated alike, and each element needs at most two columns. For a
  /// cache, the result covers only the new positions. The store may read one of the `norms`
  /// instead.
  static std::optional<AttentionInput> of(StoreOp store, Product product,
                                          llvm::ArrayRef<HeadNorm> norms, const Ranges &symbols);

  /// The rows op's coordinates at element `place` of what it makes from `row`.
  Dims pointAt(const Dim &row, const Dim &place, const Ranges &ranges) const;
  /// Where a matrix of `shape` in the stored tensor would be, if that were `[rows, places]`.
  std::optional<Strided> findInRows(MatrixAttr matrix, llvm::ArrayRef<Dim> shape,
                                    const Ranges &symbols) const;
  /// The columns that the element at `place` is made from, in order.
  llvm::SmallVector<int64_t, 2> columnsAt(int64_t place) const;

  StoreOp store;
  /// The ops that the store needs, in order, and then itself.
  llvm::SmallVector<mlir::Operation *> ops;
  /// For each load of the result, the column that it reads at each place, or -1 if it reads none.
  llvm::SmallVector<std::pair<LoadOp, std::vector<int64_t>>, 3> reads;
  Dims origin, domain;
  /// What the loads read in place of the result, or null; and at which of its rows, over the rows
  /// op's new positions.
  const HeadNorm *norm = nullptr;
  Dims normRow;
  /// The axes that count the product's rows, and the others, which count places.
  llvm::SmallVector<unsigned> rowAxes, placeAxes;
  int64_t places = 0;
};

} // namespace warpsmith::graph
