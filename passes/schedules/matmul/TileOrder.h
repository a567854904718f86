// The order in which blocks take the tiles of a product.

#pragma once

#include "passes/schedules/Placement.h"
#include "passes/schedules/matmul/MatmulProblem.h"

namespace warpsmith::schedules {

/// Tiles are walked down bands of rows, column by column, so that the blocks running at one time
/// cover a nearly square patch and find each other's operands in L2.
class TileOrder {
public:
  /// One item of work is a `cluster` of tiles.
  TileOrder(const MatmulProblem &problem, tile::Point tile, tile::Point cluster = {1, 1});

  Dim count() const { return batches * rows * columns; }
  TilePlace place(KernelBuilder &kernel, const Dim &item) const;

private:
  mutable graph::Product op;
  tile::Point tile, cluster;
  /// In items.
  Dim batches, rows, columns;
  int64_t band;
};

} // namespace warpsmith::schedules
