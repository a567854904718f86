#include "passes/schedules/matmul/Multiplier.h"

#include "passes/schedules/FragmentEmitter.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

Value applyPrologue(KernelBuilder &kernel, graph::Product op, const TilePlace &place,
                    const Span &depth, Value a) {
  Block *prologue = op.getPrologue();
  if (!prologue)
    return a;
  FragmentEmitter body(kernel, *prologue,
                       TilePlace{place.batch, place.m, depth}.placement(layoutOf(a)));
  body.bind(prologue->getArgument(0), a);
  // Past the end of K, B is zero; but the prologue may turn A's zeros into NaN.
  Value result = prologue->getTerminator()->getOperand(0);
  return body.evaluate(result, storageType(op.getFactorType()),
                       kernel.getZeroAttr(result.getType()));
}

Multiplier::Multiplier(KernelBuilder &kernel, const MatmulPlan &plan, const TilePlace &place)
    : kernel(kernel), plan(plan), place(place), sliceDepth(plan.problem.instructionDepth()),
      promotes(plan.problem.needs.splitsFactors ||
               (plan.problem.quantization && plan.problem.quantization->promotes)) {}

MmaOperands Multiplier::load(ValueRange stage, const Dim &k, int slice) {
  if (plan.problem.quantization) {
    if (!codes || !codes->holds(stage))
      codes.emplace(kernel, plan, stage, k);
    return codes->load(slice * sliceDepth);
  }
  Layout sums = plan.accumulatorLayout();
  int perRegister = plan.problem.perRegister();
  Point origin{0, slice * sliceDepth};
  Value left = kernel.load(stage[0], origin, leftOperandLayout(sums, sliceDepth, perRegister));
  Value right = kernel.load(stage[1], origin, rightOperandLayout(sums, sliceDepth, perRegister));
  return plan.operands(left, right);
}

Value Multiplier::add(MmaOperands operands, Value sums, const Dim &k) {
  graph::Product op = plan.problem.op;
  Span depth = Span::ofTile(k, op.getDepth(), plan.depth * plan.splits);
  operands.left = applyPrologue(kernel, op, place, depth, operands.left);
  Value issued = plan.mma.issue(kernel, plan.accumulatorLayout(), operands, sums);
  return plan.mma.await(kernel, issued, /*leaving=*/0);
}

/// Tensor cores round their sums toward zero, and keep few bits for FP8. Over a long K that error
/// adds up, so for f32 and FP8 they sum one stage at a time, and ordinary additions do the rest.
Value Multiplier::end(Value sums, Value running) {
  return promotes ? kernel.add(sums, running) : running;
}

Value Multiplier::multiplyStage(ValueRange stage, Value sums, const Dim &k) {
  if (plan.mma.isAsynchronous) {
    if (plan.problem.quantization)
      return QuantizedStage(kernel, plan, stage, k).multiplyByWarpgroup(sums);
    Layout layout = leftOperandLayout(layoutOf(sums), plan.depth, plan.problem.perRegister());
    return add({kernel.load(stage[0], {}, layout), stage[1]}, sums, k);
  }
  Value running = begin(sums);
  for (int slice = 0; slice < sliceCount(); ++slice)
    running = add(load(stage, k, slice), running, k + slice * sliceDepth);
  return end(sums, running);
}

} // namespace warpsmith::schedules
