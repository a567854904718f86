// Takes one group's accumulators through an op-kind's body and out to memory.
//
// It works in slabs of about 64 x 64, so that few registers are live beside the accumulators and
// one slab's stores overlap the next one's arithmetic. Results pass through two alternating
// buffers of shared memory, from which TMA or coalesced stores take whole rows.

#pragma once

#include "passes/schedules/parts/RowValues.h"

namespace warpsmith::schedules {

class Epilogue {
public:
  /// `layout` is that of one accumulator, M x N, at `place`.
  Epilogue(KernelBuilder &kernel, const Results &results, const tile::Layout &layout,
           const TilePlace &place);

  /// Slim staging takes half the room, where the layout allows it, and twice as many copies.
  static int stagingBytes(const Results &results, const tile::Layout &layout, bool isSlim = false);
  static mlir::Value allocateStaging(KernelBuilder &kernel, int bytes) {
    return kernel.alloc(tile::SmemType::get({bytes / 128, 128}, kernel.getI8Type()));
  }

  /// Whether slabs and buffers have the rows of one piece, if the body stores moments.
  static bool canSumPieces(const Results &results, const tile::Layout &layout);

  /// Starts the loads of as many slabs as fit in `registers` more, to run under the main loop.
  /// Leading sums come first. If their terms do not fit, they are added up at once.
  void prefetch(int registers);

  /// `sums` are the body's arguments, or one fragment that holds them side by side. Without
  /// `staging`, which is any shared memory of `stagingBytes`, results are stored straight from
  /// registers.
  void finish(mlir::ValueRange sums, mlir::Value staging = {}, bool isSlim = false);

  /// Gives the part of the body's argument `index` that has `shape`, from `origin` on.
  using Fetch = llvm::function_ref<mlir::Value(int index, tile::Point origin, tile::Point shape)>;
  /// The same for sums that come into registers only as each slab needs them.
  void finishInSlabs(Fetch fetch, mlir::Value staging, bool isSlim);

  /// Waits until TMA has read the staged results. A group must do so before it exits.
  static void drain(KernelBuilder &kernel, const Results &results);

private:
  struct Slab {
    tile::Point origin, shape;
    FragmentEmitter body;
    int loadRegisters = 0;
  };

  static tile::Point bufferShape(const Results &results, const tile::Layout &layout, bool isSlim);
  Placement placementOf(const tile::Layout &part, tile::Point origin) const;
  void startRows();
  void finishRows();
  void loadNextSlab();
  void storeOnceForRow(const Slab &slab, llvm::ArrayRef<graph::StoreOp> stores);
  void storeAll(Slab &slab, llvm::ArrayRef<graph::StoreOp> stores);
  static mlir::Value evaluate(Slab &slab, graph::StoreOp op);
  /// `values` are null unless they have been evaluated.
  void store(Slab &slab, graph::StoreOp op, mlir::Value values);
  Window windowOf(graph::StoreOp store) const;
  void storeInWindow(Slab &slab, llvm::ArrayRef<graph::StoreOp> &rest);
  void claimBuffers();
  void awaitBuffers();
  bool canStage(const Slab &slab, graph::StoreOp store) const;
  /// Returns the buffer, which all threads may read until the next piece is staged.
  mlir::Value stage(graph::StoreOp store, mlir::Value piece, tile::Point origin);
  void storeCoalesced(graph::StoreOp store, mlir::Value buffer, tile::Point origin);

  KernelBuilder &kernel;
  const Results &results;
  tile::Layout layout;
  TilePlace place;
  std::vector<Slab> slabs;
  /// By the row at which their slabs start. Empty until their loads start.
  std::map<int, RowValues> rowValues;
  bool hasFinishedRows = false;
  size_t loadedSlabs = 0;
  int spareRegisters = 0;
  mlir::Value staging;
  bool hasSlimStaging = false;
  /// Whether each slab lies in one of the runs of columns that TMA can store.
  bool storesRuns = false;
  /// Whether all sums start in registers, so that each finished slab frees some.
  bool holdsAllSums = false;
  /// How many pieces have gone through the buffers.
  int staged = 0;
  bool hasClaimedBuffers = false;
};

} // namespace warpsmith::schedules
