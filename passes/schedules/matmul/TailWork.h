// The work of a product whose last wave is cut along the depth, as `Tail` describes.
//
// The kernel has two phases. In the first, blocks make the whole tiles and then store the partial
// sums of their pieces. In the second, all blocks add those up in a fixed order and finish them.
// So every run gives the same bits, and no block ever waits for another.

#pragma once

#include "passes/schedules/matmul/MatmulPlan.h"
#include "passes/schedules/matmul/Tail.h"
#include "passes/schedules/matmul/TileOrder.h"

namespace warpsmith::schedules {

/// The part of a tile that one group of consumers finishes at a time, in the second phase.
struct TailPatch {
  explicit TailPatch(const MatmulPlan &plan);

  tile::Point shape;
  /// The neighbours in a row that a thread holds, and the sets of sums that it loads at once.
  int vector, setsAtOnce;
  int64_t perTile;
};

class TailWork {
public:
  /// Whether the last wave of a plan that fits can be cut, and would be at some size.
  static bool suits(const MatmulPlan &plan);

  /// Some stages of one tile.
  struct Piece {
    TilePlace place;
    Dim firstK, steps;
    /// Where its sums go.
    Dim slot;
  };

  /// Launches the kernel.
  TailWork(KernelBuilder &kernel, const MatmulPlan &plan, const TileOrder &order);

  /// Runs over this block's tiles that are not cut.
  void forEachWholeTile(llvm::function_ref<void(const TilePlace &)> body);
  /// Runs over this block's pieces.
  void forEachPiece(llvm::function_ref<void(const Piece &)> body);
  /// Stores a group's sums, which are M x N and start at `row` and `column` of the tile.
  void store(const Piece &piece, mlir::Value sums, const Dim &row, const Dim &column);
  /// Has each group of consumers finish its share of the tiles that were cut.
  void finish();

private:
  void work(int phase, const Dim &count, bool alternating, llvm::function_ref<void(Dim)> body);
  TilePlace placeOf(const Dim &tile);
  Dim slotOf(const Dim &tile, const Dim &part);
  Dim offsetOf(const Dim &slot, const Dim &row, const Dim &column);
  mlir::Value addUp(const Dim &tile, const Dim &row, const Dim &column);

  KernelBuilder &kernel;
  const MatmulPlan &plan;
  const TileOrder &order;
  /// Its numbers are the kernel's arguments, once it is launched.
  Tail<Dim> tail;
  TailPatch patch;
  tile::Layout layout;
  Memory scratch;
};

} // namespace warpsmith::schedules
