// Attention's two products with tcgen05, after FlashAttention-4.
//
// Each 128 queries have a thread that issues their products, and a warpgroup for their softmax.
// Scores, probabilities and the output all lie in tensor memory. The scores are free again once
// they are loaded, so the next block's product runs under this block's softmax.
//
// The output stays where it is, unless a row's maximum has risen far. That warp then rescales its
// rows between two products.

#pragma once

#include "passes/schedules/attention/OnlineSoftmax.h"

namespace warpsmith::schedules {

class TensorMemoryAttention {
public:
  /// Makes the kernel's rings in tensor memory.
  TensorMemoryAttention(KernelBuilder &kernel, const AttentionPlan &plan);

  /// Whether tensor memory can hold them.
  static bool fits(const AttentionPlan &plan);

  /// The issuing thread's part. It gives back the stage of `queryRing` that `queries` lie in.
  void issue(const QueryTile &tile, mlir::Value queries, Ring queryRing, Ring keyRing,
             Ring valueRing);
  /// The warpgroup's part, with the epilogue. `staging` may be null.
  void attend(const QueryTile &tile, mlir::Value staging);

private:
  mlir::Value load(mlir::Value tile, int first, int columns);
  void rescale(mlir::Value output, mlir::Value factors, const Dim &block);

  KernelBuilder &kernel;
  const AttentionPlan &plan;
  /// The second has the output and the probabilities, which the warpgroup hands over together.
  Ring scoreRing, outputRing;
};

} // namespace warpsmith::schedules
