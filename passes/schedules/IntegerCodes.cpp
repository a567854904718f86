#include "passes/schedules/IntegerCodes.h"

#include "dialects/graph/OpKinds.h"
#include "passes/schedules/ScalarCode.h"

using namespace mlir;

namespace warpsmith::schedules {

/// Its last place is 1, and stays so when up to 2^22 is added or taken away.
static constexpr float rounder = 0x1.8p23;

template <typename Op>
static Op soleUser(Value value) {
  return value && value.hasOneUse() ? dyn_cast<Op>(*value.user_begin()) : nullptr;
}

/// Whether the float is a whole number of 16 bits or fewer.
static bool isSmallInteger(Value value) {
  if (auto constant = value.getDefiningOp<arith::ConstantFloatOp>())
    return constant.value().isInteger() && std::abs(constant.value().convertToDouble()) <= 0x1p16;
  auto conversion = value.getDefiningOp<arith::SIToFPOp>();
  auto load = conversion ? conversion.getIn().getDefiningOp<graph::LoadOp>() : nullptr;
  return load && load.getTensorType().getElementType().getIntOrFloatBitWidth() <= 16;
}

/// The result of the `Op` that alone uses `value`, if its other operand is a small integer.
template <typename Op>
static Value follow(Value value) {
  auto op = soleUser<Op>(value);
  return op && isSmallInteger(op.getRhs()) && op.getLhs() == value ? op.getResult() : Value();
}

/// Whether the rounded number is only given a zero point, clamped, and converted.
static bool makesCode(math::RoundEvenOp op) {
  if (!op || !op.getType().isF32())
    return false;
  Value shifted = follow<arith::AddFOp>(op);
  Value clamped = follow<arith::MinNumFOp>(follow<arith::MaxNumFOp>(shifted ? shifted : op));
  auto conversion = soleUser<arith::FPToSIOp>(clamped);
  return conversion && conversion.getType().isInteger(32);
}

static bool endsCode(arith::FPToSIOp op) {
  Operation *step = op.getIn().getDefiningOp();
  while (isa_and_present<arith::MinNumFOp, arith::MaxNumFOp, arith::AddFOp>(step))
    step = step->getOperand(0).getDefiningOp();
  return makesCode(dyn_cast_if_present<math::RoundEvenOp>(step));
}

/// The nearest f32 to `x / y`, if that is neither tiny nor huge. It has no branch, and the elements
/// of one scale share all that is done to `y`.
static Value divide(ImplicitLocOpBuilder &builder, Value x, Value y) {
  auto fma = [&](Value a, Value b, Value c) { return math::FmaOp::create(builder, a, b, c); };
  auto unlessNan = [&](Value value, Value otherwise) {
    Value isNan = arith::CmpFOp::create(builder, arith::CmpFPredicate::UNO, value, value);
    return arith::SelectOp::create(builder, isNan, otherwise, value);
  };
  Value factor = factorIntoRange(builder, y, 0x1p60, 0x1p80, 0x1p-80), one = createF32(builder, 1);
  x = arith::MulFOp::create(builder, x, factor);
  y = arith::MulFOp::create(builder, y, factor);

  // Each estimate is corrected by its remainder, which is NaN beside a zero or an infinity.
  Value negated = arith::NegFOp::create(builder, y);
  Value rough = arith::DivFOp::create(builder, one, y, arith::FastMathFlags::afn);
  Value reciprocal = unlessNan(fma(fma(negated, rough, one), rough, rough), rough);
  Value quotient = arith::MulFOp::create(builder, x, reciprocal);
  return unlessNan(fma(fma(negated, quotient, x), reciprocal, quotient), quotient);
}

Value emitQuantizingStep(ImplicitLocOpBuilder &builder, Operation *op, ValueRange operands) {
  auto raised = [&] {
    return arith::AddFOp::create(builder, operands[0], createF32(builder, rounder));
  };
  if (isa<arith::DivFOp>(op) && makesCode(soleUser<math::RoundEvenOp>(op->getResult(0))))
    return divide(builder, operands[0], operands[1]);
  if (makesCode(dyn_cast<math::RoundEvenOp>(op))) {
    Value whole = raised();
    return arith::SubFOp::create(builder, whole, createF32(builder, rounder));
  }
  if (auto conversion = dyn_cast<arith::FPToSIOp>(op); conversion && endsCode(conversion)) {
    Value bits = arith::BitcastOp::create(builder, conversion.getType(), raised());
    return arith::SubIOp::create(
        builder, bits, arith::ConstantIntOp::create(builder, std::bit_cast<int32_t>(rounder), 32));
  }
  return {};
}

} // namespace warpsmith::schedules
