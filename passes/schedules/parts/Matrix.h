// A factor or a result of a product as it lies in memory.

#pragma once

#include "passes/schedules/KernelBuilder.h"

namespace warpsmith::schedules {

struct OperandSource;

/// The shares of a matrix's 128-byte runs that cross a cache line, and that cut a sector.
struct Straddles {
  Straddles(const Dim &pitch, int elementBytes);
  /// The mean cost of a run, given that of each kind of straddle.
  double cost(double ofLine, double ofSector) const { return ofLine * lines + ofSector * sectors; }

  double lines, sectors;
};

/// A factor's rows are its M or N and its columns are the depth, on either side of the product.
/// A result's rows are M and its columns N.
struct Matrix {
  Memory memory;
  /// Where the first element is. It may use the batch coordinates, or one for the group.
  Dim offset;
  Dim rows, columns;
  /// The axis along which neighbours are `step` apart. Along the other they are `pitch` apart.
  tile::Axis contiguous = tile::Axis::Column;
  Dim pitch, step = 1;
  /// The steps of the depth that one column stands for: a block for scales, 2 for pairs of codes.
  int span = 1;
  /// If not null, the rows are windows, `pitch` is that of images and `step` that of channels.
  graph::WindowAttr window;
  /// If it has one, each row of a tile takes the row that this vector of i32 names.
  std::optional<Memory> sources;
  /// What fetches its tiles, once a schedule has chosen.
  const OperandSource *source = nullptr;

  static Matrix of(mlir::Operation *op, graph::MatrixAttr matrix, Dim rows, Dim columns);
  static Matrix left(graph::Product op);
  static llvm::SmallVector<Matrix, 2> right(graph::Product op);
  static Matrix right(graph::Product op, graph::MatrixAttr b, Dim n, Dim depth);
  /// The offset of a right factor of `op`, or of its scales or zeros, for a batch entry or a group.
  static Dim offsetOfRight(graph::Product op, graph::MatrixAttr b);
  /// Nothing unless the store writes whole rows of a strided matrix.
  static std::optional<Matrix> stored(graph::OpKind op, graph::StoreOp store);

  /// The same matrix, where elements of 4 bits go two to an i8.
  Matrix inBytes() const;
  /// The columns that are copied for `depth` steps from `k` on, and the first of them. Rows are
  /// copied in whole 16 bytes, which may be the scales of several stages.
  int columnsFor(int depth) const;
  Dim columnAt(const Dim &k) const;

  /// The alignment of every contiguous run, in elements and up to 16 bytes.
  int alignment() const;
  /// Empty if a tensor map can describe it.
  std::string whyNoTensorMap(const Ranges &ranges) const;

  /// One matrix of the batch, for cp.async. Whatever lies outside it reads as zero.
  mlir::Value view(KernelBuilder &kernel, llvm::ArrayRef<Dim> batch) const;
  /// The `sources` of the rows from `first` on, with one column in `layout`; -1 from `end` on.
  mlir::Value gatherSources(KernelBuilder &kernel, const tile::Layout &layout, const Dim &first,
                            const Dim &end) const;
  /// The tensor map that moves `tile`, and the coordinates in it of an element.
  mlir::Value tensorMap(KernelBuilder &kernel, tile::SmemType tile) const;
  Values tensorCoordinates(KernelBuilder &kernel, llvm::ArrayRef<Dim> batch, const Dim &row,
                           const Dim &column) const;

  /// In a scalar region: where an element of a matrix of windows is, and whether it is in memory.
  Place locateInWindows(KernelBuilder &kernel, llvm::ArrayRef<Dim> batch, const Dim &row,
                        const Dim &column) const;
  /// The distance between the starts of neighbouring rows, at least for most of them.
  Dim rowPitch() const;
  /// The elements in memory for each of the matrix's. Windows overlap, so they have fewer.
  double density() const;

  /// A row and a column, or their counts, with the contiguous axis first.
  std::pair<Dim, Dim> innerFirst(const Dim &row, const Dim &column) const;

private:
  /// A tensor map has one axis for the whole batch: `offset` is `base + index*stride`.
  struct BatchAxis {
    Dim base, index, stride;
  };
  BatchAxis batchAxis() const;
};

} // namespace warpsmith::schedules
