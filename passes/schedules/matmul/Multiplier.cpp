#include "passes/schedules/matmul/Multiplier.h"

#include "passes/schedules/BodyEmitter.h"
#include "passes/schedules/WarpProduct.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

Multiplier::Multiplier(KernelBuilder &kernel, const MatmulPlan &plan, const TilePlace &place)
    : kernel(kernel), plan(plan), place(place), sliceDepth(plan.problem.instructionDepth()),
      promotes(plan.problem.splitsFactors() ||
               (plan.problem.quantization && plan.problem.quantization->promotes)) {}

Values Multiplier::load(ValueRange stage, const Dim &k, int slice) {
  if (plan.problem.quantization) {
    if (!codes || !codes->holds(stage))
      codes.emplace(kernel, plan, stage, k);
    return codes->load(slice * sliceDepth);
  }
  Layout sums = plan.accumulatorLayout();
  int perRegister = plan.problem.perRegister();
  Point origin{0, slice * sliceDepth};
  return {kernel.load(stage[0], origin, leftOperandLayout(sums, sliceDepth, perRegister)),
          kernel.load(stage[1], origin, rightOperandLayout(sums, sliceDepth, perRegister))};
}

Value Multiplier::withPrologue(Value left, const Dim &k) {
  graph::Product op = plan.problem.op;
  Block *prologue = op.getPrologue();
  if (!prologue)
    return left;
  Span depth = Span::ofTile(k, op.getDepth(), plan.depth * plan.splits);
  BodyEmitter body(kernel, *prologue,
                   Placement::ofMatrix(layoutOf(left), place.batch, place.m, depth));
  body.bind(prologue->getArgument(0), left);
  // Past the end of K, B is zero; but the prologue may turn A's zeros into NaN.
  Value result = prologue->getTerminator()->getOperand(0);
  return body.evaluate(result, op.getFactorType(), kernel.getZeroAttr(result.getType()));
}

Value Multiplier::multiply(ValueRange operands, Value running, const Dim &k, int slice) {
  if (operands.size() > 2)
    return ScaledMmaOp::create(kernel, operands[0], operands[2], operands[1], operands[3], running);
  return WarpProduct{plan.accumulatorLayout(), plan.problem.allowsTf32}.add(
      kernel, withPrologue(operands[0], k + slice * sliceDepth), operands[1], running);
}

/// Tensor cores round their sums toward zero, and over a long K that error adds up. So for f32,
/// and for FP8, whose sums keep fewer bits, they sum one stage at a time, and ordinary additions do
/// the rest.
Value Multiplier::end(Value sums, Value running) {
  return promotes ? kernel.add(sums, running) : running;
}

Value Multiplier::multiplyStage(ValueRange stage, Value sums, const Dim &k) {
  if (plan.style == MatmulStyle::Wgmma && plan.problem.quantization)
    return QuantizedStage(kernel, plan, stage, k).multiplyByWarpgroup(sums);
  if (plan.style == MatmulStyle::Wgmma) {
    Layout layout = leftOperandLayout(layoutOf(sums), plan.depth, plan.problem.perRegister());
    Value left = withPrologue(kernel.load(stage[0], {}, layout), k);
    Type pending = kernel.getType<PendingType>(cast<FragType>(sums.getType()));
    Value issued = MmaOp::create(kernel, pending, left, stage[1], sums);
    return AwaitOp::create(kernel, issued, /*leaving=*/0).getResult(0);
  }
  Value running = begin(sums);
  for (int slice = 0; slice < sliceCount(); ++slice)
    running = multiply(load(stage, k, slice), running, k, slice);
  return end(sums, running);
}

} // namespace warpsmith::schedules
