// One point in the configuration space that the tensor-core matmul schedules share.
//
// "Left" and "right" are the MMA's operands, which give a tile its rows and its columns. A is on
// the left unless the operands are swapped. A gated product stacks gate and up on one side.

#pragma once

#include "passes/schedules/Placement.h"
#include "passes/schedules/matmul/MatmulProblem.h"
#include "passes/schedules/matmul/Tail.h"
#include "passes/schedules/parts/Roles.h"

namespace warpsmith::schedules {

/// One operand of the MMA, or its scales or zero points. Its tile has `part` rows of each factor.
struct Side {
  llvm::ArrayRef<Matrix> factors;
  int part;
  bool isLeft, isOfA;
  /// How many blocks of a cluster need the same tile.
  int sharers;
  /// Whether each block of a pair has its own half.
  bool isHalved = false;

  int rows() const { return part * factors.size(); }
  tile::SmemType stageTile(int depth) const;
  /// Whether its tile is whole panels, and each copy into it a legal box.
  bool canCopy() const;
  /// Gathered rows need the `depth` of a stage.
  Patch at(const TilePlace &place, int depth = 0) const {
    const Span &span = isOfA ? place.m : place.n;
    return {llvm::to_vector<2>(factors),
            place.batchOfFactors(),
            span.first,
            sharers,
            part,
            depth,
            span.extent};
  }
};

/// What a producer fetches, each with its scales and zero points.
enum class Factors { A, B, Both };

struct MatmulConfig {
  llvm::StringRef schedule;
  const MmaEngine &mma;
  tile::Point tile;
  int depth;
  int stages = 0;
  /// Whether the consumer groups take whole tiles in turn. Otherwise they split a tile's rows.
  bool pingpong = false;
  /// Neighbouring tiles whose blocks multicast the operand that they have in common.
  tile::Point cluster{1, 1};
  /// Blocks that each take part of the depth. They add their sums in a cluster, or through memory.
  int splits = 1;
  bool splitsInCluster = false;
  /// Cuts the tiles of the last wave along the depth, as `Tail` describes.
  bool cutsTail = false;
  /// Puts B on the left, where wgmma needs 64 rows, so that a small M wastes none.
  bool swapped = false;
  /// Halves the epilogue's buffers, to make room for another stage.
  bool slimStaging = false;
};

/// A configuration applied to a problem.
struct MatmulPlan : MatmulConfig, Roles {
  const MatmulProblem &problem;

  std::string name() const;
  /// The consumer warps that work on one tile.
  int tileWarps() const { return pingpong ? groupWarps() : consumerWarps(); }
  /// `cluster`, as M x N.
  tile::Point resultCluster() const {
    return swapped ? tile::Point{cluster.column, cluster.row} : cluster;
  }
  int clusterSize() const { return cluster.row * cluster.column; }
  /// Whether a cluster's two blocks each hold half of the right operand, and multiply together.
  bool isPaired() const { return mma.usesTensorMemory && clusterSize() > 1; }
  bool splitsInMemory() const { return splits > 1 && !splitsInCluster; }
  /// The part of a tile that one group accumulates.
  tile::Point groupTile() const { return {pingpong ? tile.row : tile.row / groups, tile.column}; }
  tile::Layout accumulatorLayout() const { return mma.accumulatorLayout(groupTile(), warps); }

  Side side(bool isLeft) const;
  Side left() const { return side(/*isLeft=*/true); }
  Side right() const { return side(/*isLeft=*/false); }
  /// One for each tile of a stage: the left, the right, and then any scales and zero points.
  llvm::SmallVector<Side, 4> sides() const;
  tile::RingType ringType() const;
  /// Tiles or fragments of the two sides, as the MMA takes them.
  MmaOperands operands(mlir::Value left, mlir::Value right) const;
  /// Has a producer fill `ring` with one tile's stages, or `count` of them, from `firstK` on.
  void produce(KernelBuilder &kernel, Ring ring, const TilePlace &place, const Dim &firstK,
               Factors which = Factors::Both, const std::optional<Dim> &count = {}) const;
  /// One for both factors, or one for each. They run `fetch`, which must outlive them.
  llvm::SmallVector<Producer, 2> producers(llvm::function_ref<void(Factors)> fetch) const;
  /// Whether the weights have a producer of their own. It touches only constants, so it fills the
  /// ring while the kernel before this one still runs.
  bool fetchesWeightsEarly() const;
  /// One group's accumulator before the first stage.
  mlir::Value zeroSums(KernelBuilder &kernel) const;

  /// The M x N part of the result that one block makes at a time, and one group's share of it.
  tile::Point resultTile() const;
  tile::Layout resultLayout() const;
  /// The stages that one block needs for one tile.
  Dim steps() const;
  /// How it would cut its last wave on the card, for this M.
  Tail<int64_t> tailAt(int64_t m) const;

  /// The coalesced layout in which a group adds up its share of a cluster's split sums.
  std::optional<tile::Layout> reductionLayout() const;

  /// What a consumer thread leaves free in the main loop, by estimate.
  int spareRegisters() const;
  /// The shared memory that one group's epilogue needs.
  int stagingBytes() const;
  int sharedBytes() const;

  /// Takes as many stages as fit, up to `most`. False if the plan cannot be built.
  bool fit(int most);
  /// The estimated seconds, for this M.
  double cost(int64_t m) const;
  bool needsIdleCard(int64_t m) const;
};

/// The bytes of a row that a TMA stage of a `left` x `right` tile may take.
llvm::SmallVector<int> stageDepthsFor(const MatmulProblem &problem, int left, int right);

/// Visits the tiles, grids of warps and depths that are worth trying with mma.sync.
void forEachWarpTiling(
    const MatmulProblem &problem,
    llvm::function_ref<void(tile::Point tile, tile::Point warps, int depth)> visit);

/// Wraps plans of `problem` as candidates, which keep it alive.
std::vector<Candidate> asCandidates(std::shared_ptr<const MatmulProblem> problem,
                                    llvm::ArrayRef<MatmulPlan> plans,
                                    void (*build)(KernelBuilder &, const MatmulPlan &));

} // namespace warpsmith::schedules
