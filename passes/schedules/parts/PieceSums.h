// The part of an epilogue that stores moments: sums down the columns of one piece of a result.
//
// An accumulator spreads a column over 32 threads of four warps, and summing it there would take a
// shuffle or more for each element. So the piece is read back from the buffer in which it is
// staged, transposed, with 16 elements of a column in each of four lanes.

#pragma once

#include "passes/schedules/Placement.h"
#include "passes/schedules/parts/Results.h"

namespace warpsmith::schedules {

class PieceSums {
public:
  PieceSums(KernelBuilder &kernel, const Results &results, graph::StoreOp summed);

  /// Whether the store has any moments.
  explicit operator bool() const { return !moments.empty(); }

  /// The piece lies at `origin` in the tile, and is rounded as it is stored.
  void addStaged(mlir::Value buffer, int warps, const TilePlace &place, tile::Point origin);
  void addRegisters(mlir::Value piece, const TilePlace &place, tile::Point origin);

  /// The most shared memory that `addRegisters` takes for all pieces of `layout`.
  static int sharedBytes(const Results &results, const tile::Layout &layout);

private:
  KernelBuilder &kernel;
  graph::StoreOp summed;
  llvm::SmallVector<graph::StoreOp, 2> moments;
};

} // namespace warpsmith::schedules
