// The order in which blocks take the tiles of a product.

#pragma once

#include "passes/schedules/Placement.h"
#include "passes/schedules/matmul/MatmulProblem.h"

namespace warpsmith::schedules {

/// Tiles are walked down bands of rows, column by column, so that the blocks running at one time
/// cover a nearly square patch and find each other's operands in L2. Narrow products that share
/// their images take turns instead, tile by tile, so that those come from DRAM once.
class TileOrder {
public:
  /// One item of work is a `cluster` of tiles. TMA is slow to fill rows outside a tensor, so with
  /// `staysInside` the last tiles move back where they can, and repeat some work to the bit.
  TileOrder(const MatmulProblem &problem, tile::Point tile, tile::Point cluster = {1, 1},
            bool staysInside = false);

  /// How many rows of items a band has, and how many the last has, out of `rows`.
  struct Bands {
    int64_t full, last;
  };
  static Bands bandsOf(const MatmulProblem &problem, tile::Point tile, tile::Point cluster,
                       int64_t rows);
  /// The height of a band in which the tiles of neighbouring SMs form a square.
  static constexpr int neighbours = 4;

  /// The items, or with groups the most that there can be. A surplus item has no rows.
  Dim count() const { return batches * rows * columns; }
  /// Runs over this cluster's share of the items that are not surplus, as `KernelBuilder::work`.
  void forEach(KernelBuilder &kernel, bool alternating,
               llvm::function_ref<void(const TilePlace &)> body) const;
  /// Ends a cluster whose one item is surplus.
  void leaveIfSurplus(KernelBuilder &kernel, const Dim &item) const;
  TilePlace place(KernelBuilder &kernel, const Dim &item) const;

private:
  Dim fetchCount(KernelBuilder &kernel) const;
  /// The row and the column of an item of one batch.
  std::pair<Dim, Dim> locate(Indices &indices, const Dim &item) const;
  std::pair<Dim, Dim> locateInEvenBands(Indices &indices, const Dim &item) const;
  Span spanOf(KernelBuilder &kernel, tile::Axis axis, const Dim &index) const;

  const MatmulProblem &problem;
  tile::Point tile, cluster;
  bool staysInside;
  /// The number of items along each axis. The runs of a product with groups are its batch.
  Dim batches, rows, columns;
};

} // namespace warpsmith::schedules
