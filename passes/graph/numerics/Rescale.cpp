#include "passes/graph/numerics/Rescale.h"

using namespace mlir;

namespace warpsmith::graph {

using Formula = function_ref<Value(ImplicitLocOpBuilder &, ValueRange)>;

/// The first operand gives the shape, and the others are broadcast to it.
static Value createMap(ImplicitLocOpBuilder &builder, SmallVector<Value, 2> operands,
                       Formula formula) {
  TensorType type = typeOf(operands.front());
  for (Value &operand : llvm::drop_begin(operands))
    operand = BroadcastOp::create(builder, typeOf(operand).withShape(type.getShape()), operand);
  return MapOp::create(builder, type, operands, [&](OpBuilder &outer, Location loc, ValueRange x) {
    ImplicitLocOpBuilder inner(loc, outer);
    return formula(inner, x);
  });
}

static Value constant(ImplicitLocOpBuilder &builder, float value) {
  return arith::ConstantOp::create(builder, builder.getF32FloatAttr(value));
}

static Value multiply(ImplicitLocOpBuilder &builder, ValueRange x) {
  return arith::MulFOp::create(builder, x[0], x[1]);
}

static Value finiteMagnitude(ImplicitLocOpBuilder &builder, ValueRange x) {
  // Integers, so that this comparison does not count as one that the model makes.
  constexpr int32_t magnitudeBits = 0x7FFFFFFF, infinityBits = 0x7F800000;
  auto integer = [&](int32_t value) { return arith::ConstantIntOp::create(builder, value, 32); };
  Value bits = arith::BitcastOp::create(builder, builder.getI32Type(), x[0]);
  bits = arith::AndIOp::create(builder, bits, integer(magnitudeBits));
  Value isFinite =
      arith::CmpIOp::create(builder, arith::CmpIPredicate::slt, bits, integer(infinityBits));
  return arith::BitcastOp::create(builder, builder.getF32Type(),
                                  arith::SelectOp::create(builder, isFinite, bits, integer(0)));
}

/// The normal power of two that takes `x[0]` to between 2^14 and 2^15.
static Value findStep(ImplicitLocOpBuilder &builder, ValueRange x) {
  constexpr int32_t exponentBits = 0x7F800000;
  Value step = arith::MulFOp::create(builder, x[0], constant(builder, 0x1p-14));
  step = arith::MaximumFOp::create(builder, step, constant(builder, 0x1p-126));
  Value bits = arith::BitcastOp::create(builder, builder.getI32Type(), step);
  bits =
      arith::AndIOp::create(builder, bits, arith::ConstantIntOp::create(builder, exponentBits, 32));
  return arith::BitcastOp::create(builder, builder.getF32Type(), bits);
}

static Value invert(ImplicitLocOpBuilder &builder, ValueRange x) {
  return arith::DivFOp::create(builder, constant(builder, 1), x[0]);
}

void rescaleFactor(DotOp dot, OpOperand &factor) {
  ImplicitLocOpBuilder builder(dot.getLoc(), dot);
  Value largest = createMap(builder, {factor.get()}, finiteMagnitude);
  for (int64_t reduced = 0; reduced <= factor.getOperandNumber(); ++reduced) {
    int64_t axis = rankOf(largest) - 1 - reduced;
    Dims shape(shapeOf(largest));
    shape[axis] = 1;
    largest =
        ReduceOp::create(builder, typeOf(largest).withShape(shape), ReduceKind::Max, largest, axis);
  }
  Value step = createMap(builder, {largest}, findStep);
  factor.set(createMap(builder, {factor.get(), createMap(builder, {step}, invert)}, multiply));

  builder.setInsertionPointAfter(dot);
  Value restored = createMap(builder, {dot, step}, multiply);
  dot.getResult().replaceAllUsesExcept(restored, restored.getDefiningOp());
}

} // namespace warpsmith::graph
