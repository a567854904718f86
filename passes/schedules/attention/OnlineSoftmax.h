// The softmax of one group's queries, a block of keys at a time.
//
// A weight is `exp(score - max)` for the largest score so far. When that rises, what was summed
// before shrinks by a common factor. Only blocks at the edge of a mask take a branch that masks.
//
// Any earlier maximum serves as well, while no weight overflows. So a lazy step does not look for
// a new one: a score costs one multiply-add, one exponential and one addition, and the output stays
// as it is. The sums show when a weight came out too large, and then that warp starts the block
// over.
//
// Scaling a score and subtracting the maximum is one multiply-add only while the maximum is small,
// because the maximum was rounded after scaling and the score would not be.

#pragma once

#include "passes/schedules/attention/QueryTile.h"

namespace warpsmith::schedules {

class OnlineSoftmax {
public:
  OnlineSoftmax(KernelBuilder &kernel, const AttentionPlan &plan, const QueryTile &tile);

  /// For each row. The sums stay apart, thread by thread, until the end.
  struct State {
    mlir::Value max, sum;
  };
  struct Step {
    State state;
    /// The block's weights in the factors' type, and the output before it, for the new maxima.
    mlir::Value weights, output;
  };
  /// What a step asks for when it gets that far.
  using Supply = llvm::function_ref<mlir::Value()>;

  State start(const tile::Layout &scores);
  /// `products` are those of the queries and this block's keys, not yet scaled.
  Step firstStep(mlir::Value products);
  /// Lazy if the plan is. The weights overwrite the products, so it may need them again. It takes
  /// the output last, so that a product can still be adding to that.
  Step step(const State &state, mlir::Value products, const Dim &block, Supply multiplyAgain,
            Supply output);
  /// The state after `other`, which has one sum for each row, and the factors for both outputs.
  std::tuple<State, mlir::Value, mlir::Value> merge(const State &state, const State &other);
  /// The same for many states, one in each column: their total sum, and the factor for each.
  std::pair<mlir::Value, mlir::Value> mergeColumns(const State &states);

  mlir::Value scaled(mlir::Value frag, mlir::Value rowFactors);
  mlir::Value totalOf(mlir::Value sums);
  mlir::Value normalized(mlir::Value output, mlir::Value totals);

private:
  mlir::Value constant(double value);
  mlir::Value rounded(mlir::Value weights);
  mlir::Value exp2(mlir::Value exponent);
  mlir::Value raisedMax(mlir::Value max, mlir::Value frag, double scale);
  mlir::Value shrinkage(mlir::Value before, mlir::Value after);
  mlir::Value isLarge(mlir::Value max, mlir::Value limit);
  mlir::Value guarded(mlir::Value exponent);

  /// How a step treats maxima that are too large for the multiply-add.
  enum class Care {
    /// It is lazy, and will be done again.
    None,
    /// It has a branch for them.
    WhereNeeded,
    Always,
  };
  /// Gives the rows' maxima, from scores that are a fragment times a scale.
  using FindMax = llvm::function_ref<mlir::Value(mlir::Value, double)>;
  mlir::Value exponentsApart(mlir::Value scores, double scale, mlir::Value max, Care care);
  Values plainExponents(mlir::Value products, FindMax findMax, Care care);
  Values regionExponents(mlir::Value products, const Dim &firstKey, FindMax findMax, Care care);
  Values weigh(mlir::Value products, const Dim &block, FindMax findMax, Care care);
  Step exactStep(const State &state, mlir::Value products, const Dim &block, Supply output,
                 Care care);
  mlir::Value isEdge(const Dim &firstKey);
  mlir::Value masked(mlir::Value scores, const Dim &firstKey);

  KernelBuilder &kernel;
  const AttentionPlan &plan;
  graph::AttentionOp op;
  const QueryTile &tile;
  /// Whether anything but the score region keeps keys from queries.
  bool masksStart, masksEnd;
  /// What turns a maximum into a power of two. If that could overflow, as a fill of -3.4e38 does,
  /// maxima are kept as they are.
  double unit;
  /// Weights are this many powers of two smaller, so that their products with the largest values of
  /// V add up within f32.
  int headroom;
  /// Up to here the rounding of a maximum times `unit` is far below that of a weight.
  double largestFusedMax;
  Care usualCare;
};

} // namespace warpsmith::schedules
