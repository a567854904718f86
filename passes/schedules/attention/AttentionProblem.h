// What the attention schedules need to know about an op, worked out once for all candidates.

#pragma once

#include "passes/schedules/parts/OperandSource.h"
#include "passes/schedules/parts/Results.h"

#include <map>

namespace warpsmith::schedules {

/// Sizes with which an op might run, for the cost model. None is zero.
struct Scenario {
  int64_t heads, queries, keys;
  /// How many keys the guards leave a query.
  double meanLiveKeys, mostLiveKeys;

  bool operator==(const Scenario &) const = default;
};

struct AttentionProblem : Results {
  /// Q, K and V get their sources among those that copy with `engine`.
  AttentionProblem(const Problem &given, tile::CopyEngine engine);

  int elementBytes() const { return q.memory.elementBytes(); }
  /// Whether f32 factors keep their accuracy, at three tf32 products for each.
  bool splitsFactors() const { return elementBytes() == 4 && !allowsTf32; }

  /// The power of two in a small scale, by which f32 queries are multiplied as they are loaded.
  /// Their products with the keys then overflow no sooner than the scores.
  double queryScale() const;
  /// What is left for those products.
  double productScale() const { return op.getScale().convertToDouble() / queryScale(); }

  /// The guards leave a query the keys in `[firstKey, endKey)`, which start from the given limits.
  /// Neither end falls as the query rises.
  Dim firstKey(const Dim &query, Dim limit = 0) const;
  Dim endKey(const Dim &query, Dim limit) const;
  /// 1 if there are keys and 0 if not, in any run that launches the kernel.
  Dim hasKeys() const;
  /// False if any score region looks like a mask: it has spans, which all heads share.
  bool mayHaveBias() const;
  /// Small and large batches with short and long caches, as far as those sizes are dynamic.
  llvm::ArrayRef<Scenario> scenariosFor(int64_t queries) const;

  /// `Problem::op`, as its own kind.
  mutable graph::AttentionOp op;
  Matrix q, k, v;
  Sources sources;
  /// How many neighbours in the batch have the same keys and values.
  int sharingHeads = 1;
  /// How many guards move with the query, so that tiles differ in length. Spans count as one.
  int diagonals = 0;
  /// What the score region does for each score.
  int scoreInstructions = 0, scoreLoads = 0;

private:
  /// Each guard with this slope along the keys, at key 0.
  Dims guardsAt(const Dim &query, int slope) const;
  bool isSharedBy(int heads) const;
  Scenario raggedScenario(int64_t queries, int64_t batch, int64_t cached) const;
  Scenario scenario(int64_t queries, int64_t batch, int64_t cached) const;

  mutable std::map<int64_t, llvm::SmallVector<Scenario>> scenarios;
};

inline bool isAttention(graph::OpKind op) {
  return mlir::isa<graph::AttentionOp>(op.getOperation());
}

} // namespace warpsmith::schedules
