#include "passes/schedules/IntegerCodes.h"

#include "dialects/graph/OpKinds.h"
#include "passes/schedules/ScalarCode.h"

#include "mlir/IR/Matchers.h"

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

/// Corrects an estimate of `x / y` by its remainder, which is NaN beside a zero or an infinity.
static Value refine(ImplicitLocOpBuilder &builder, Value estimate, Value x, Value minusY,
                    Value reciprocal) {
  Value remainder = math::FmaOp::create(builder, minusY, estimate, x);
  Value better = math::FmaOp::create(builder, remainder, reciprocal, estimate);
  Value isNan = arith::CmpFOp::create(builder, arith::CmpFPredicate::UNO, better, better);
  return arith::SelectOp::create(builder, isNan, estimate, better);
}

Value refinedReciprocal(ImplicitLocOpBuilder &builder, Value y) {
  Value one = createF32(builder, 1), negated = arith::NegFOp::create(builder, y);
  Value rough = arith::DivFOp::create(builder, one, y, arith::FastMathFlags::afn);
  return refine(builder, rough, one, negated, rough);
}

/// The nearest f32 to `x / y`, if that is neither tiny nor huge. It has no branch, and the elements
/// of one scale share all that is done to `y`.
static Value divide(ImplicitLocOpBuilder &builder, Value x, Value y) {
  Value factor = factorIntoRange(builder, y, 0x1p60, 0x1p80, 0x1p-80);
  x = arith::MulFOp::create(builder, x, factor);
  y = arith::MulFOp::create(builder, y, factor);
  Value reciprocal = refinedReciprocal(builder, y);
  Value estimate = arith::MulFOp::create(builder, x, reciprocal);
  return refine(builder, estimate, x, arith::NegFOp::create(builder, y), reciprocal);
}

/// The float from which `emitQuantizingStep` has made this byte, if that holds all its values.
static Value findClamped(Value code) {
  Operation *extension = code.getDefiningOp();
  Value clamped;
  APFloat least(0.0f), largest(0.0f);
  if (!isa_and_present<arith::ExtSIOp, arith::ExtUIOp>(extension) ||
      !extension->getOperand(0).getType().isInteger(8))
    return {};
  auto bits = m_Op<arith::BitcastOp>(m_Op<arith::AddFOp>(matchers::m_Any(&clamped), m_Constant()));
  auto bounded =
      m_Op<arith::MinNumFOp>(m_Op<arith::MaxNumFOp>(matchers::m_Any(), m_ConstantFloat(&least)),
                             m_ConstantFloat(&largest));
  if (!matchPattern(extension->getOperand(0),
                    m_Op<arith::TruncIOp>(m_Op<arith::SubIOp>(bits, m_Constant()))) ||
      !matchPattern(clamped, bounded))
    return {};
  double first = isa<arith::ExtSIOp>(extension) ? INT8_MIN : 0;
  return least.convertToDouble() >= first && largest.convertToDouble() <= first + UINT8_MAX
             ? clamped
             : Value();
}

/// Whether the op converts a code that the same body has made.
static bool convertsCode(Operation *op) {
  if (!isa<arith::SIToFPOp>(op) || !op->getResult(0).getType().isF32())
    return false;
  do
    op = op->getOperand(0).getDefiningOp();
  while (isa_and_present<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>(op));
  auto conversion = dyn_cast_if_present<arith::FPToSIOp>(op);
  return conversion && endsCode(conversion);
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
  return convertsCode(op) ? findClamped(operands[0]) : Value();
}

} // namespace warpsmith::schedules
