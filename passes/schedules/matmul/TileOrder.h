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

  /// How many rows of items a band has, at most.
  static int64_t bandOf(const MatmulProblem &problem, tile::Point tile, tile::Point cluster);
  /// In bands of so many rows, the blocks on neighbouring SMs form a square.
  static constexpr int neighbours = 4;

  Dim count() const { return batches * rows * columns; }
  TilePlace place(KernelBuilder &kernel, const Dim &item) const;

  /// TMA is slow to fill rows that lie outside a tensor. This moves the last tiles back inside,
  /// wherever the problem allows it. They then repeat some of their neighbours' work, to the bit.
  void keepInside() { staysInside = true; }

private:
  Span spanOf(KernelBuilder &kernel, tile::Axis axis, const Dim &index) const;

  const MatmulProblem &problem;
  mutable graph::Product op;
  bool staysInside = false;
  tile::Point tile, cluster;
  /// In items.
  Dim batches, rows, columns;
  /// Absent where one band takes in all rows.
  std::optional<int64_t> band;
};

} // namespace warpsmith::schedules
