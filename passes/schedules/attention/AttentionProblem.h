// What the attention schedules need to know about an op, worked out once for all candidates.

#pragma once

#include "passes/schedules/matmul/Results.h"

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
  explicit AttentionProblem(const Problem &problem);

  /// Empty if TMA can fetch Q, K and V.
  std::string whyNotTma() const;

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
  /// 1 or 0, in a run that launches anything.
  Dim hasKeys() const;
  /// Whether some queries see many more keys than others.
  bool isUneven() const;
  /// False if any score region looks like a mask: it has spans, which all heads share.
  bool mayHaveBias() const;
  /// With this many queries: small and large batches, and short and long caches, where those are
  /// dynamic.
  llvm::ArrayRef<Scenario> scenariosFor(int64_t queries) const;

  mutable graph::AttentionOp op;
  const Target &target;
  const Card &card;
  Ranges ranges;
  bool allowsTf32;

  Matrix q, k, v;
  /// How many neighbours in the batch have the same keys and values.
  int sharingHeads = 1;
  /// How many guards move with the query. Spans that do count as one.
  int diagonals = 0;
  /// Of the score region, for each score.
  int scoreInstructions = 0, scoreLoads = 0;

private:
  /// Each guard with this slope along the keys, at key 0.
  Dims guardsAt(const Dim &query, int slope) const;
  bool isSharedBy(int heads) const;
  Scenario scenario(int64_t queries, int64_t batch, int64_t cached) const;

  mutable std::map<int64_t, llvm::SmallVector<Scenario>> scenarios;
};

inline bool isAttention(graph::OpKind op) {
  return mlir::isa<graph::AttentionOp>(op.getOperation());
}

} // namespace warpsmith::schedules
