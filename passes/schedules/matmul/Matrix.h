// A factor or a result of a product as it lies in memory, and the two ways to copy tiles of it.

#pragma once

#include "passes/schedules/KernelBuilder.h"

namespace warpsmith::schedules {

/// A factor's rows are its M or N and its columns are the depth, on either side of the product.
/// A result's rows are M and its columns N.
struct Matrix {
  Memory memory;
  /// Of the first element; it may use the batch coordinates.
  Dim offset;
  Dim rows, columns;
  /// The axis along which neighbours are `step` apart. Along the other they are `pitch` apart.
  tile::Axis contiguous = tile::Axis::Column;
  Dim pitch, step = 1;
  /// The steps of the depth that one column stands for: a block for scales, 2 for pairs of codes.
  int span = 1;

  static Matrix of(mlir::Operation *op, graph::MatrixAttr matrix, Dim rows, Dim columns);
  static Matrix left(graph::Product op);
  static llvm::SmallVector<Matrix, 2> right(graph::Product op);
  /// Nothing unless the store writes whole rows of a strided matrix.
  static std::optional<Matrix> stored(graph::OpKind op, graph::StoreOp store);

  /// The same matrix, where elements of 4 bits go two to an i8.
  Matrix inBytes() const;
  /// The columns that are copied for `depth` steps from `k` on, and the first of them. Rows are
  /// copied in whole 16 bytes, which may be the scales of several stages.
  int columnsFor(int depth) const;
  Dim columnAt(const Dim &k) const;

  /// How many elements, up to 16 bytes' worth, every run of neighbours starts at a multiple of.
  int alignment() const;
  /// Empty if a tensor map can describe it.
  std::string whyNotTma(const Ranges &ranges) const;

  /// The tensor map that moves `tile`, and the coordinates in it of an element.
  mlir::Value tensorMap(KernelBuilder &kernel, tile::SmemType tile) const;
  Values tensorCoordinates(KernelBuilder &kernel, llvm::ArrayRef<Dim> batch, const Dim &row,
                           const Dim &column) const;

  /// One matrix of the batch, cut off at `endColumn`, and the coordinates in it of an element.
  mlir::Value view(KernelBuilder &kernel, llvm::ArrayRef<Dim> batch, const Dim &endColumn) const;
  Values viewCoordinates(KernelBuilder &kernel, const Dim &row, const Dim &column) const;

private:
  /// A tensor map has one axis for the whole batch: `offset` is `base + index*stride`.
  struct BatchAxis {
    Dim base, index, stride;
  };
  BatchAxis batchAxis() const;
  std::pair<Dim, Dim> innerFirst(const Dim &row, const Dim &column) const;
};

} // namespace warpsmith::schedules
