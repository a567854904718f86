// One point in the configuration space that the attention schedules share.
//
// A tile's rows are queries. Its columns are one block of keys for the scores, and the value size
// for the output.

#pragma once

#include "passes/schedules/attention/AttentionProblem.h"
#include "passes/schedules/parts/MmaEngine.h"
#include "passes/schedules/parts/Roles.h"

#include <memory>

namespace warpsmith::schedules {

/// The shared memory through which a warp-specialised kernel's results leave.
enum class Staging { None, Own, Queries, Probabilities };

struct AttentionConfig {
  llvm::StringRef schedule;
  const MmaEngine &mma;
  tile::Point tile;
  int mostStages = 3;
  /// How many heads have their queries interleaved in a tile, which then reads K and V once.
  int packedHeads = 1;
  /// The probabilities reach their product with V through shared memory instead of registers.
  bool sharesProbabilities = false;
  /// Blocks divide a tile's keys when there are too few tiles to fill the card.
  bool splitsKeys = false;
  /// How many blocks those are, if they form a cluster. Otherwise that is decided at each run.
  int cluster = 1;
  /// The kernel is launched a second time to merge those blocks' results.
  bool isPhased = false;
  /// Whether a step keeps an earlier maximum while it can. See OnlineSoftmax.h.
  bool isLazy = false;

  // These follow from what fits.
  int stages = 2, queryStages = 1;
  Staging staging = Staging::None;
  /// Whether Q stays in registers, for mma.sync.
  bool holdsQueries = false;
};

/// A configuration applied to a problem. The consumer groups split a tile's rows.
struct AttentionPlan : AttentionConfig, Roles {
  const AttentionProblem &problem;

  std::string name() const;
  /// Whether a block's softmax runs under the product of the block before it with its values.
  bool overlapsSoftmax() const { return mma.isAsynchronous; }
  /// Consumers that copy take K and V by turns through one ring. A producer has a ring for each.
  bool hasOneRing() const { return !producerWarps; }

  int groupRows() const { return tile.row / groups; }
  Dim rows() const { return problem.op.getQueries() * packedHeads; }
  Dim heads() const { return floorDiv(product(problem.op.getBatch()), packedHeads); }
  Dim tilesPerHead() const;
  Dim tileCount() const { return heads() * tilesPerHead(); }
  /// How many blocks the card holds at once, and how many share a tile.
  Dim residentBlocks() const { return KernelBuilder::smCount() * blocksPerSm; }
  Dim splits() const;
  /// The limit without a cluster. More parts take longer to merge than they save.
  int mostSplits() const { return isPhased ? 64 : 32; }
  /// In a second phase, each block merges this many columns of one row.
  int mergedColumns() const { return std::gcd(valueSize(), 16 * groupWarps()); }

  /// The head sizes as they are multiplied, padded with zeros.
  int depth() const { return padded(problem.op.getDepth(), 16); }
  int valueSize() const { return padded(problem.op.getValueSize(), 16 * warps.column); }
  tile::Layout scoreLayout() const {
    return mma.accumulatorLayout({groupRows(), tile.column}, warps);
  }
  tile::Layout outputLayout() const {
    return mma.accumulatorLayout({groupRows(), valueSize()}, warps);
  }

  /// Queries and probabilities are those of one group.
  tile::SmemType queryTile() const { return sharedTile(groupRows(), depth()); }
  tile::SmemType keyTile() const { return sharedTile(tile.column, depth()); }
  tile::SmemType valueTile() const { return sharedTile(tile.column, valueSize()); }
  tile::SmemType probabilityTile() const;
  /// A stage of the one ring.
  tile::SmemType largerTile() const;
  int stagingBytes() const;
  /// What a block leaves for its cluster: the output, and one tile each of maxima and sums.
  tile::SmemType partialOutputTile() const;
  tile::SmemType partialRowTile() const;

  /// What a consumer thread leaves free in the main loop, by estimate.
  int spareRegisters() const;

  /// Spends the registers and shared memory that are left. False if the plan cannot be built.
  bool fit();
  bool canBeLazy() const;
  /// Whether a lazy warp tracks the maximum once its scores keep rising. See OnlineSoftmax.h.
  bool canTurnWary() const;
  /// The estimated seconds, for this many queries.
  double cost(int64_t queries) const;

private:
  int padded(int columns, int unit) const;
  tile::SmemType sharedTile(int rows, int columns) const;
  bool fitsShared() const;
  void chooseStaging();
};

/// The plans that fit `problem`, as candidates.
std::vector<Candidate> asCandidates(std::shared_ptr<const AttentionProblem> problem,
                                    llvm::ArrayRef<AttentionPlan> plans,
                                    void (*build)(KernelBuilder &, const AttentionPlan &));

} // namespace warpsmith::schedules
