#include "passes/schedules/attention/WarpAttention.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

WarpAttention::WarpAttention(KernelBuilder &kernel, const AttentionPlan &plan, Value queries)
    : kernel(kernel), plan(plan), queries(queries) {
  int perRegister = bytesPerRegister / plan.problem.elementBytes();
  if (plan.holdsQueries)
    this->queries =
        kernel.load(queries, {}, leftOperandLayout(plan.scoreLayout(), plan.depth(), perRegister));
}

Value WarpAttention::score(Value keys) {
  return multiplyInSlices(kernel, plan.scoreLayout(), plan.depth(), queries, keys, {});
}

/// Tensor cores round their sums toward zero, so for f32 they sum one block at a time.
Value WarpAttention::accumulate(Value output, Value probabilities, Value values) {
  bool addsApart = plan.problem.splitsFactors();
  Value sums = multiplyInSlices(kernel, plan.outputLayout(), plan.tile.column, probabilities,
                                TransposeOp::create(kernel, values), addsApart ? Value() : output);
  return addsApart ? kernel.add(output, sums) : sums;
}

} // namespace warpsmith::schedules
