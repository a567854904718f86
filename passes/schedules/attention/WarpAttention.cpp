#include "passes/schedules/attention/WarpAttention.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

WarpAttention::WarpAttention(KernelBuilder &kernel, const AttentionPlan &plan, Value queries)
    : kernel(kernel), plan(plan), perRegister(bytesPerRegister / plan.problem.elementBytes()),
      queries(queries) {
  if (plan.holdsQueries)
    this->queries =
        kernel.load(queries, {}, leftOperandLayout(plan.scoreLayout(), plan.depth(), perRegister));
}

/// One instruction's depth at a time, so that few operands are live.
Value WarpAttention::multiply(const Layout &layout, int depth, Value left, Value right,
                              Value sums) {
  int slice = 8 * perRegister;
  auto leftType =
      FragType::get(plan.problem.op.getFactorType(), leftOperandLayout(layout, slice, perRegister));
  for (int k = 0; k < depth; k += slice) {
    Value a = isa<SmemType>(left.getType()) ? kernel.load(left, {0, k}, leftType.getLayout())
                                            : SliceOp::create(kernel, leftType, left, 0, k);
    Value b = kernel.load(right, {0, k}, rightOperandLayout(layout, slice, perRegister));
    sums = mmaSync.issue(kernel, layout, {a, b}, sums);
  }
  return sums;
}

Value WarpAttention::score(Value keys) {
  return multiply(plan.scoreLayout(), plan.depth(), queries, keys, {});
}

/// Tensor cores round their sums toward zero, so for f32 they sum one block at a time.
Value WarpAttention::accumulate(Value output, Value probabilities, Value values) {
  bool addsApart = plan.problem.splitsFactors();
  Value sums = multiply(plan.outputLayout(), plan.tile.column, probabilities,
                        TransposeOp::create(kernel, values), addsApart ? Value() : output);
  return addsApart ? kernel.add(output, sums) : sums;
}

} // namespace warpsmith::schedules
