// The softmax of one group's queries, a block of keys at a time.
//
// A probability is `exp(score - max)`, with the largest score so far. When that rises, the earlier
// sums shrink by a common factor. Only blocks at the edge of a mask take the branch that masks.
//
// An earlier maximum serves as well, while no probability overflows. So a lazy step keeps it, and
// leaves the output as it is: a score costs a multiply-add, an exponential and an addition. The
// sums show when a probability came out too large, and that warp then starts the block over. With
// many keys it first tries to catch up: what is too large for 16 bits is still right in f32, and
// can be scaled down. If even that fails it turns *wary*, and tracks the maximum to the tile's end.
//
// Scaling a score and subtracting the maximum is one multiply-add only while the maximum is small,
// because the maximum was rounded after scaling and the score would not be.

#pragma once

#include "passes/schedules/FragmentEmitter.h"
#include "passes/schedules/attention/QueryTile.h"

namespace warpsmith::schedules {

/// The result of attending to some of the keys: each row's maximum and sum, and the output before
/// it is normalised. Within the main loop, each thread keeps sums of its own.
struct Partial {
  mlir::Value max, sum, output;
  /// Between lazy steps: 1 if this warp is wary, and else 0. Null if it cannot be.
  mlir::Value wariness;

  auto fields() { return std::tie(max, sum, output, wariness); }
};

class OnlineSoftmax {
public:
  OnlineSoftmax(KernelBuilder &kernel, const AttentionPlan &plan, const QueryTile &tile);

  /// `output` is rescaled to the new maxima, but still lacks this block's values.
  struct Step {
    mlir::Value max, sum, probabilities, output, wariness;

    /// The state before the next step, whose output is `accumulated`.
    Partial with(mlir::Value accumulated) const { return {max, sum, accumulated, wariness}; }
    auto fields() { return std::tie(max, sum, probabilities, output, wariness); }
  };
  /// Emits a value at the point where a step needs it.
  using Supply = llvm::function_ref<mlir::Value()>;

  /// The result for no keys. Its output is null, unless it has a layout.
  Partial start(const tile::Layout &scores, const std::optional<tile::Layout> &output = {});
  /// The state before a tile's first `step`.
  Partial beforeSteps();
  /// `products` are those of the queries and this block's keys, not yet scaled.
  Step firstStep(mlir::Value products);
  /// The probabilities overwrite the products, so a lazy step may need to `multiplyAgain`. If a
  /// product is still adding to the output, the step calls `awaitOutput` as late as it can.
  Step step(const Partial &before, mlir::Value products, const Dim &block, Supply multiplyAgain,
            Supply awaitOutput = nullptr);
  /// For an output that is costly to rescale. The step's `output` is the factor for each row, which
  /// stays 1 until the row's maximum has risen by a few powers of two, or by any unless it is lazy.
  Step stepApart(const Partial &before, mlir::Value products, const Dim &block);
  /// Both have one sum for each row.
  Partial merge(const Partial &first, const Partial &second);
  /// Merges many results, which lie side by side in the columns.
  Partial mergeColumns(const Partial &all);

  mlir::Value totalOf(mlir::Value sums);
  /// What the op's body takes, from the result for all keys, which has one sum for each row.
  Values finish(const Partial &total);
  /// The same, if there are no keys.
  static Values finishWithoutKeys(KernelBuilder &kernel, const AttentionPlan &plan);

private:
  mlir::Value normalized(mlir::Value output, mlir::Value totals);
  mlir::Value logSumExp(const Partial &total);
  mlir::Value constant(double value) { return createF32(kernel, value); }
  mlir::Value scaled(mlir::Value frag, mlir::Value rowFactors) {
    return kernel.apply<mlir::arith::MulFOp>(frag, rowFactors);
  }
  mlir::Value rounded(mlir::Value probabilities);
  mlir::Value raisedMax(mlir::Value max, mlir::Value frag, double scale);
  mlir::Value shrinkage(mlir::Value before, mlir::Value after);
  /// The sums so far, brought to the new maxima, plus a block's probabilities.
  mlir::Value summed(mlir::Value sum, mlir::Value shrink, mlir::Value probabilities);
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
  /// The rows' maxima, and a fragment of exponents or probabilities relative to them.
  struct Relative {
    mlir::Value max, values;

    auto fields() { return std::tie(max, values); }
  };
  /// Gives the rows' maxima, from scores that are a fragment times a scale.
  using FindMax = llvm::function_ref<mlir::Value(mlir::Value, double)>;
  mlir::Value exponentsApart(mlir::Value scores, double scale, mlir::Value max, Care care);
  Relative plainExponents(mlir::Value products, FindMax findMax, Care care);
  Relative regionExponents(mlir::Value products, const Dim &firstKey, FindMax findMax, Care care);
  Relative exponentiate(mlir::Value products, const Dim &block, FindMax findMax, Care care);
  Step exactStep(const Partial &before, mlir::Value products, const Dim &block, Supply awaitOutput,
                 Care care);
  Step lazyStep(const Partial &before, mlir::Value products, const Dim &block, Supply multiplyAgain,
                Supply awaitOutput);
  mlir::Value notWary();
  mlir::Value staysWary(const Partial &before, mlir::Value added);
  mlir::Value maxFromSums(mlir::Value max, mlir::Value sums);
  mlir::Value isHeavy(mlir::Value sum, int excess);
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
  /// Probabilities are this many powers of two smaller, so that their products with the largest
  /// values of V add up within f32.
  int headroom;
  /// The largest maximum whose rounding, times `unit`, is far below that of a probability.
  double largestFusedMax;
  Care usualCare;
};

} // namespace warpsmith::schedules
