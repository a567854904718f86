// Which part of an op-kind's domain a fragment covers, and what follows for its accesses.

#pragma once

#include "passes/schedules/KernelBuilder.h"

namespace warpsmith::schedules {

/// Where a tile lies along one axis of the domain.
struct Span {
  Dim first;
  Dim extent;
  /// Whether the tile may reach past the extent.
  bool mayOverhang = true;

  /// The span of one of the tiles of `size` that cover `extent`.
  static Span ofTile(const Dim &first, const Dim &extent, int size) {
    return {first, extent, extent.knownDivisor() % size != 0};
  }
  Span operator+(const Dim &distance) const { return {first + distance, extent, mayOverhang}; }
};

struct Placement {
  tile::Layout layout;
  /// The op-kind's coordinates, in terms of `Indices::row()` and `Indices::column()`.
  Dims coordinates;
  Span rows, columns;
  /// The axis of the fragment along which the op-kind's rows run.
  tile::Axis along = tile::Axis::Column;
  /// The elements exist only where none of these is negative.
  Dims guards;
  /// Whether to look for quotients that are the same all over the fragment.
  bool findsUniformQuotients = false;

  /// Takes the element's place out of each quotient that it cannot change, as when a tile's rows
  /// are all of one sequence. What is loaded for each sequence is then loaded once for each column.
  Dim withUniformQuotients(const Dim &placed) const;

  /// In a scalar region: whether the element is within the extent along `axis`. Null if all are.
  mlir::Value isInside(KernelBuilder &kernel, tile::Axis axis) const;

  /// The widest vector, up to `widest`, whose elements are aligned neighbours in memory and are
  /// all accessed or all skipped. `address` holds placed expressions.
  int widestVector(const graph::Address &address, int widest) const;
};

/// A power of two, up to `widest`, that divides a gather's run-time offset.
int64_t knownDivisorOf(mlir::Value offset, int64_t widest, const Assumptions &assumed = {});

/// Where a tile of a batch of matrices lies.
struct TilePlace {
  Dims batch;
  Span m, n;
  /// The rows interleave those of this many neighbours in the batch, and `m` counts them all.
  int packed = 1;
  /// In a product with groups, that of the tile's rows.
  std::optional<Dim> group;

  /// What the offsets of factors take for their coordinates.
  Dims batchOfFactors() const { return group ? Dims{*group} : batch; }

  /// The part of the tile that starts at `origin`.
  Placement placement(const tile::Layout &layout, tile::Point origin = {}) const;
};

} // namespace warpsmith::schedules
