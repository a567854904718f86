#include "passes/schedules/matmul/Multiplier.h"

#include "passes/schedules/BodyEmitter.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

/// The mantissa bits of an f32 that the tensor cores ignore.
static constexpr int32_t belowTf32 = 0x1FFF;

Multiplier::Multiplier(KernelBuilder &kernel, const MatmulPlan &plan, const TilePlace &place)
    : kernel(kernel), plan(plan), place(place), sliceDepth(32 / plan.problem.elementBytes()) {}

Values Multiplier::load(ValueRange stage, int slice) {
  Layout sums = plan.accumulatorLayout();
  int perRegister = 4 / plan.problem.elementBytes();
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

Value Multiplier::mma(Value left, Value right, Value running) {
  return MmaOp::create(kernel, FragType::get(kernel.getF32Type(), plan.accumulatorLayout()), left,
                       right, running);
}

static Value isFinite(KernelBuilder &kernel, Value x, float limit) {
  return arith::CmpFOp::create(kernel, arith::CmpFPredicate::OLT, math::AbsFOp::create(kernel, x),
                               arith::ConstantOp::create(kernel, kernel.getF32FloatAttr(limit)));
}

/// Applies `Op` to the bits of `x` and a constant.
template <typename Op>
static Value onBits(KernelBuilder &kernel, Value x, int32_t constant) {
  Value bits = arith::BitcastOp::create(kernel, kernel.getI32Type(), x);
  bits = Op::create(kernel, bits, arith::ConstantIntOp::create(kernel, constant, 32));
  return arith::BitcastOp::create(kernel, x.getType(), bits);
}

/// Half a unit is added, and the tensor cores then cut off the rest.
Value Multiplier::roundedToTf32(Value frag) {
  return kernel.map(layoutOf(frag), frag, [&](ValueRange x) {
    Value rounded = onBits<arith::AddIOp>(kernel, x[0], (belowTf32 + 1) / 2);
    return arith::SelectOp::create(kernel, isFinite(kernel, x[0], 0x1.ffcp127f), rounded, x[0]);
  });
}

/// The part of each element that the tensor cores see, and the part that they do not. Both are
/// zero for an infinity, which takes part only in the main product.
std::pair<Value, Value> Multiplier::split(Value frag) {
  Layout layout = layoutOf(frag);
  Value finite = kernel.map(layout, frag, [&](ValueRange x) {
    Value zero = arith::ConstantOp::create(kernel, kernel.getF32FloatAttr(0));
    return arith::SelectOp::create(kernel, isFinite(kernel, x[0], INFINITY), x[0], zero);
  });
  Value low = kernel.map(layout, finite, [&](ValueRange x) {
    return arith::SubFOp::create(kernel, x[0], onBits<arith::AndIOp>(kernel, x[0], ~belowTf32));
  });
  return {finite, low};
}

Value Multiplier::multiply(ValueRange operands, Value running, const Dim &k, int slice) {
  Value left = withPrologue(operands[0], k + slice * sliceDepth), right = operands[1];
  if (plan.problem.splitsFactors()) {
    auto [leftHigh, leftLow] = split(left);
    auto [rightHigh, rightLow] = split(right);
    running = mma(leftHigh, rightLow, mma(leftLow, rightHigh, running));
  } else if (plan.problem.elementBytes() == 4) {
    left = roundedToTf32(left);
    right = roundedToTf32(right);
  }
  return mma(left, right, running);
}

/// Tensor cores round their sums toward zero, and over a long K that error adds up. So for f32
/// they sum one stage at a time, and ordinary additions do the rest.
Value Multiplier::end(Value sums, Value running) {
  return plan.problem.splitsFactors() ? kernel.add(sums, running) : running;
}

Value Multiplier::multiplyStage(ValueRange stage, Value sums, const Dim &k) {
  if (plan.style == MatmulStyle::Wgmma) {
    Layout layout = leftOperandLayout(layoutOf(sums), plan.depth, 4 / plan.problem.elementBytes());
    Value left = withPrologue(kernel.load(stage[0], {}, layout), k);
    Type pending = kernel.getType<PendingType>(cast<FragType>(sums.getType()));
    Value issued = MmaOp::create(kernel, pending, left, stage[1], sums);
    return AwaitOp::create(kernel, issued, /*leaving=*/0).getResult(0);
  }
  Value running = begin(sums);
  for (int slice = 0; slice < sliceCount(); ++slice)
    running = multiply(load(stage, slice), running, k, slice);
  return end(sums, running);
}

} // namespace warpsmith::schedules
