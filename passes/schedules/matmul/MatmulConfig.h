// One point in the configuration space that the tensor-core matmul schedules share.
//
// "Left" and "right" are the MMA's operands, which give a tile its rows and its columns. A is on
// the left unless the operands are swapped. A gated product stacks gate and up on one side.

#pragma once

#include "passes/schedules/matmul/MatmulProblem.h"

namespace warpsmith::schedules {

enum class MatmulStyle {
  /// Warp-specialised, with TMA and wgmma.
  Wgmma,
  /// Warp-specialised, with TMA and mma.sync.
  Tma,
  /// Every warp copies with cp.async and multiplies with mma.sync.
  Multistage,
};

/// What a thread holds in the main loop beside sums and operands, by estimate.
inline constexpr int wgmmaOverheadRegisters = 32, mmaSyncOverheadRegisters = 40;

/// One operand of the MMA, or its scales or zero points. A stage's tile of it holds `part` rows of
/// each factor.
struct Side {
  llvm::ArrayRef<Matrix> factors;
  int part;
  bool isLeft, isOfA;

  int rows() const { return part * factors.size(); }
};

struct MatmulConfig {
  MatmulStyle style;
  tile::Point tile;
  int depth;
  int stages = 0;
  /// Consumer groups. They split a tile's rows, or in ping-pong take whole tiles in turn.
  int groups = 1;
  bool pingpong = false;
  /// The warps of one group.
  tile::Point warps{tile::warpsPerWarpgroup, 1};
  /// Neighbouring tiles whose blocks multicast the operand that they have in common.
  tile::Point cluster{1, 1};
  /// Blocks that each take part of the depth.
  int splits = 1;
  /// Puts B on the left, where wgmma needs 64 rows, so that a small M wastes none.
  bool swapped = false;
  int blocksPerSm = 1;
  /// Halves the epilogue's buffers, to make room for another stage.
  bool slimStaging = false;

  std::string name() const;

  int groupWarps() const { return warps.row * warps.column; }
  int consumerWarps() const { return groups * groupWarps(); }
  /// The consumer warps that work on one tile.
  int tileWarps() const { return pingpong ? groupWarps() : consumerWarps(); }
  /// `cluster`, as M x N.
  tile::Point resultCluster() const {
    return swapped ? tile::Point{cluster.column, cluster.row} : cluster;
  }
  int clusterSize() const { return cluster.row * cluster.column; }
  bool isSpecialized() const { return style != MatmulStyle::Multistage; }
  /// The part of a tile that one group accumulates.
  tile::Point groupTile() const { return {pingpong ? tile.row : tile.row / groups, tile.column}; }
  tile::Layout accumulatorLayout() const;
};

/// A configuration applied to a problem.
struct MatmulPlan : MatmulConfig {
  const MatmulProblem &problem;

  Side left() const;
  Side right() const;
  /// One for each tile of a stage: the left, the right, and then any scales and zero points.
  llvm::SmallVector<Side, 4> sides() const;
  tile::SmemType stageTile(const Side &side) const;
  tile::RingType ringType() const;

  /// The M x N part of the result that one block makes at a time, and one group's share of it.
  tile::Point resultTile() const;
  tile::Layout resultLayout() const;
  /// The stages that one block needs for one tile.
  Dim steps() const;

  /// In a cluster's reduction of split products: what each group finishes, in a coalesced layout.
  std::optional<tile::Layout> reductionLayout() const;

  /// Whether the producer gives its registers to the consumers, which takes a whole warpgroup.
  bool movesRegisters() const;
  int blockWarps() const;
  int producerRegisters() const;
  int registersAvailable() const;
  /// In the main loop, by estimate.
  int registersNeeded() const;
  /// For one group's epilogue.
  int stagingBytes() const;
  int sharedBytes() const;

  /// Takes as many stages as fit, up to `most`. False if the plan cannot be built.
  bool fit(int most);
  /// The estimated seconds, for this M.
  double cost(int64_t m) const;
  bool needsIdleCard(int64_t m) const;
};

/// Visits the tiles, grids of warps and depths that are worth trying with mma.sync.
void forEachWarpTiling(
    const MatmulProblem &problem,
    llvm::function_ref<void(tile::Point tile, tile::Point warps, int depth)> visit);

/// Wraps plans of `problem` as candidates, which keep it alive.
std::vector<Candidate> asCandidates(std::shared_ptr<const MatmulProblem> problem,
                                    llvm::ArrayRef<MatmulPlan> plans,
                                    void (*build)(KernelBuilder &, const MatmulPlan &));

} // namespace warpsmith::schedules
