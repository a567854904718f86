// One point in the configuration space that the attention schedules share.
//
// A tile's rows are queries. Its columns are one block of keys for the scores, and the value size
// for the output.

#pragma once

#include "passes/schedules/attention/AttentionProblem.h"

#include <memory>

namespace warpsmith::schedules {

enum class AttentionStyle {
  /// Warp-specialised, with TMA and wgmma.
  Wgmma,
  /// Warp-specialised, with TMA and mma.sync.
  Tma,
  /// Every warp copies with cp.async and multiplies with mma.sync.
  Multistage,
};

/// The shared memory through which a warp-specialised kernel's results leave.
enum class Staging { None, Own, Queries, Weights };

struct AttentionConfig {
  AttentionStyle style;
  tile::Point tile;
  /// The warps of one group, and the groups that split a tile's rows.
  tile::Point warps{tile::warpsPerWarpgroup, 1};
  int groups = 1;
  /// The weights reach their product with V through shared memory instead of registers.
  bool sharesWeights = false;
  /// Blocks divide a tile's keys when there are too few tiles to fill the card.
  bool splitsKeys = false;
  /// How many blocks those are, if they form a cluster. Otherwise that is decided at each run.
  int cluster = 1;
  /// The kernel is launched a second time to merge those blocks' results.
  bool isPhased = false;
  int blocksPerSm = 1;
  /// See OnlineSoftmax.h.
  bool isLazy = false;

  // These follow from what fits.
  int stages = 2, queryStages = 1;
  Staging staging = Staging::None;
  /// For mma.sync: Q stays in registers.
  bool holdsQueries = false;

  std::string name() const;

  bool isSpecialized() const { return style != AttentionStyle::Multistage; }
  int groupWarps() const { return warps.row * warps.column; }
  int consumerWarps() const { return groups * groupWarps(); }
  int groupRows() const { return tile.row / groups; }
};

/// A configuration applied to a problem.
struct AttentionPlan : AttentionConfig {
  const AttentionProblem &problem;

  /// How many heads have their queries interleaved in a tile, which then reads K and V once.
  int packedHeads() const { return isSpecialized() ? 1 : problem.sharingHeads; }
  Dim rows() const { return problem.op.getQueries() * packedHeads(); }
  Dim heads() const { return floorDiv(product(problem.op.getBatch()), packedHeads()); }
  Dim tilesPerHead() const { return ceilDiv(rows(), tile.row); }
  Dim tileCount() const { return heads() * tilesPerHead(); }
  /// How many blocks the card holds at once, and how many share a tile.
  Dim residentBlocks() const { return KernelBuilder::smCount() * blocksPerSm; }
  Dim splits() const;
  /// Without a cluster. More parts take longer to merge than they save.
  int mostSplits() const;
  /// In a second phase, each block merges this many columns of one row.
  int mergedColumns() const { return std::gcd(valueSize(), 16 * groupWarps()); }

  /// The head sizes as they are multiplied, padded with zeros.
  int depth() const;
  int valueSize() const;
  tile::Layout scoreLayout() const { return accumulatorLayout(tile.column); }
  tile::Layout outputLayout() const { return accumulatorLayout(valueSize()); }

  /// Queries and weights are those of one group.
  tile::SmemType queryTile() const { return sharedTile(groupRows(), depth()); }
  tile::SmemType keyTile() const { return sharedTile(tile.column, depth()); }
  tile::SmemType valueTile() const { return sharedTile(tile.column, valueSize()); }
  tile::SmemType weightTile() const;
  /// The multistage kernel's one ring takes keys and values by turns.
  tile::SmemType largerTile() const;
  int stagingBytes() const;
  /// What a block leaves for its cluster: the output, and one tile each of maxima and sums.
  tile::SmemType partialOutputTile() const;
  tile::SmemType partialRowTile() const;

  /// What the producer keeps when it gives its registers to the consumers.
  std::optional<int> producerRegisters() const;
  int blockWarps() const;
  int registersAvailable() const;
  /// In the main loop, by estimate.
  int registersNeeded() const;
  int sharedBytes() const;

  /// Spends the registers and shared memory that are left. False if the plan cannot be built.
  bool fit();
  bool canBeLazy() const;
  /// The estimated seconds, for this many queries.
  double cost(int64_t queries) const;

private:
  tile::Layout accumulatorLayout(int columns) const;
  tile::SmemType sharedTile(int rows, int columns) const;
  bool fitsShared() const;
  void chooseStaging();
};

/// The configurations that fit `problem`, as candidates.
std::vector<Candidate> asCandidates(std::shared_ptr<const AttentionProblem> problem,
                                    llvm::ArrayRef<AttentionConfig> configs,
                                    void (*build)(KernelBuilder &, const AttentionPlan &));

} // namespace warpsmith::schedules
