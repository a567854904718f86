#include "passes/graph/numerics/Rescale.h"

#include "passes/graph/rewrite/ScalarBuilder.h"
#include "passes/graph/rewrite/TensorBuilder.h"

using namespace mlir;

namespace warpsmith::graph {

static Value finiteMagnitude(ImplicitLocOpBuilder &builder, Value x) {
  // Integers, so that this comparison does not count as one that the model makes.
  constexpr int32_t magnitudeBits = 0x7FFFFFFF, infinityBits = 0x7F800000;
  auto integer = [&](int32_t value) { return arith::ConstantIntOp::create(builder, value, 32); };
  Value bits = arith::BitcastOp::create(builder, builder.getI32Type(), x);
  bits = arith::AndIOp::create(builder, bits, integer(magnitudeBits));
  Value isFinite =
      arith::CmpIOp::create(builder, arith::CmpIPredicate::slt, bits, integer(infinityBits));
  return arith::BitcastOp::create(builder, builder.getF32Type(),
                                  arith::SelectOp::create(builder, isFinite, bits, integer(0)));
}

/// The normal power of two that takes `x` to between 2^14 and 2^15.
static Value findStep(ImplicitLocOpBuilder &builder, Value x) {
  constexpr int32_t exponentBits = 0x7F800000;
  Value step = arith::MulFOp::create(builder, x, createF32(builder, 0x1p-14));
  step = arith::MaximumFOp::create(builder, step, createF32(builder, 0x1p-126));
  Value bits = arith::BitcastOp::create(builder, builder.getI32Type(), step);
  bits =
      arith::AndIOp::create(builder, bits, arith::ConstantIntOp::create(builder, exponentBits, 32));
  return arith::BitcastOp::create(builder, builder.getF32Type(), bits);
}

void rescaleFactor(DotOp dot, OpOperand &factor) {
  TensorBuilder builder(dot.getLoc(), dot);
  auto map = [&](Value tensor, auto formula) {
    return builder.map(typeOf(tensor), tensor, [&](ValueRange x) { return formula(x[0]); });
  };
  auto scale = [&](Value tensor, Value by) {
    Value spread = builder.broadcast(by, shapeOf(tensor));
    return builder.apply<arith::MulFOp>(elementTypeOf(tensor), {tensor, spread});
  };
  // Windows overlap, so all those of one image share a step.
  UnfoldOp windows = factor.getOperandNumber() == 0 ? UnfoldOp::findBehind(factor.get()) : nullptr;
  Value small = windows ? windows.getInput() : factor.get();
  Value largest = map(small, [&](Value x) { return finiteMagnitude(builder, x); });
  for (size_t reduced = 0;
       reduced <= (windows ? windows.getSpatialRank() : factor.getOperandNumber()); ++reduced)
    largest = builder.reduce(ReduceKind::Max, largest, rankOf(largest) - 1 - int64_t(reduced));
  Value step = map(largest, [&](Value x) { return findStep(builder, x); });
  auto invert = [&](Value x) { return arith::DivFOp::create(builder, createF32(builder, 1), x); };
  Value scaled = scale(small, map(step, invert));
  if (windows) {
    Operation *unfolded = builder.clone(*windows);
    unfolded->setOperand(0, scaled);
    scaled = builder.reshape(unfolded->getResult(0), shapeOf(factor.get()));
    Dims pixels(shapeOf(windows).take_front(rankOf(small))), rows(shapeOf(dot));
    pixels.back() = rows.back() = 1;
    step = builder.reshape(builder.broadcast(step, pixels), rows);
  }
  factor.set(scaled);

  builder.setInsertionPointAfter(dot);
  Value restored = scale(dot, step);
  dot.getResult().replaceAllUsesExcept(restored, restored.getDefiningOp());
}

} // namespace warpsmith::graph
