#include "passes/schedules/ScalarCode.h"

#include "dialects/graph/Checks.h"
#include "dialects/graph/Decisions.h"
#include "passes/schedules/IntegerCodes.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

#include <numbers>

using namespace mlir;

namespace warpsmith::schedules {

/// The hardware's exponential and reciprocal take and give 0 for anything smaller than this.
static constexpr double leastNormal = 0x1p-126;

Value times(ImplicitLocOpBuilder &builder, Value x, double factor) {
  return arith::MulFOp::create(builder, x, createF32(builder, factor));
}

Value fastExp2(ImplicitLocOpBuilder &builder, Value exponent) {
  return math::Exp2Op::create(builder, exponent, arith::FastMathFlags::afn);
}

Value factorIntoRange(ImplicitLocOpBuilder &builder, Value x, double limit, double up,
                      double down) {
  Value size = math::AbsFOp::create(builder, x), factor = createF32(builder, 1);
  auto scaleIf = [&](arith::CmpFPredicate predicate, double bound, double by) {
    Value isOutside = arith::CmpFOp::create(builder, predicate, size, createF32(builder, bound));
    factor = arith::SelectOp::create(builder, isOutside, createF32(builder, by), factor);
  };
  scaleIf(arith::CmpFPredicate::OLT, 1 / limit, up);
  scaleIf(arith::CmpFPredicate::OGT, limit, down);
  return factor;
}

/// A quotient that becomes a code is often an exact tie, so it must round as the model says.
static bool isRoundedToCode(Operation *op) {
  return llvm::any_of(op->getUsers(), [](Operation *user) {
    if (isa<arith::MinimumFOp, arith::MaximumFOp, arith::MinNumFOp, arith::MaxNumFOp>(user))
      return isRoundedToCode(user);
    return isa<arith::TruncFOp>(user) && graph::isCode(user->getResult(0).getType());
  });
}

/// An exact division has a branch, which would make a cell's gates wait for each other.
static bool isReciprocalInCell(Operation *op) {
  auto cell = dyn_cast<graph::RecurrenceOp>(op->getParentOp());
  return cell && cell.getGates() && isa<arith::DivFOp>(op) && op->getResult(0).getType().isF32() &&
         matchPattern(op->getOperand(0), m_OneFloat());
}

bool ScalarCode::mayApproximate(Operation *op) const {
  Slack slack = analysis.slackOf(op);
  if (!op->getResult(0).getType().isF32() || slack == Slack::None)
    return false;
  if (isa<math::ErfOp, math::TanhOp>(op))
    return slack > Slack::Fine;
  if (!isa<arith::DivFOp>(op))
    return isa<math::ExpOp, math::Exp2Op, math::RsqrtOp, math::SqrtOp>(op);
  // Equal numbers minus their mean must give zero, which a norm would otherwise blow up.
  auto mayCancel = [&](Operation *user) {
    auto isNonNegative = [&](Value term) { return analysis.leastOf(term) >= 0; };
    return isa<arith::SubFOp>(user) ||
           (isa<arith::AddFOp>(user) && !llvm::all_of(user->getOperands(), isNonNegative));
  };
  return !isRoundedToCode(op) && llvm::none_of(op->getUsers(), mayCancel);
}

/// A fused product is not rounded, so it would not cancel one that is: `a*a - b*b` and
/// `x*s - max(x*s)` must be able to give zero.
bool ScalarCode::mayContract(Operation *op) const {
  auto isProduct = [](Value term) {
    if (auto negated = term.getDefiningOp<arith::NegFOp>())
      term = negated.getOperand();
    return bool(term.getDefiningOp<arith::MulFOp>());
  };
  if (analysis.slackOf(op) == Slack::None)
    return false;
  if (isa<arith::AddFOp, arith::SubFOp>(op))
    return !llvm::all_of(op->getOperands(), isProduct);
  return isa<arith::MulFOp>(op) && op->hasOneUse();
}

Value ScalarCode::approximateExp(ImplicitLocOpBuilder &builder, Operation *op, Value x) const {
  double unit = isa<math::ExpOp>(op) ? std::numbers::log2e : 1;
  // A common factor cancels in a softmax, and this one lifts all that bf16 holds above the flush.
  if (findSoftmaxSum(op)) {
    Value slope = createF32(builder, unit);
    return fastExp2(builder, math::FmaOp::create(builder, x, slope, createF32(builder, 16)));
  }
  auto absorbsFlush = [&](Operation *user) {
    return isa<arith::AddFOp>(user) && analysis.leastOf(user->getResult(0)) >= 0x1p24 * leastNormal;
  };
  if (llvm::all_of(op->getUsers(), absorbsFlush))
    return fastExp2(builder, times(builder, x, unit));
  // The root of any f32 is a normal number.
  Value root = fastExp2(builder, times(builder, x, unit / 2));
  return arith::MulFOp::create(builder, root, root);
}

/// `x / y` as a product with a reciprocal. `divisor` is what the body has for `y`.
Value ScalarCode::approximateQuotient(ImplicitLocOpBuilder &builder, Value divisor, Value x,
                                      Value y) const {
  auto divide = [&](Value a, Value b) -> Value {
    return arith::DivFOp::create(builder, a, b, arith::FastMathFlags::afn);
  };
  if (auto known = divisor.getDefiningOp<arith::ConstantFloatOp>()) {
    bool hasReciprocal = std::isnormal(1 / known.value().convertToFloat());
    return hasReciprocal ? divide(x, y) : arith::DivFOp::create(builder, x, y);
  }
  auto sum = divisor.getDefiningOp<graph::RowReduceOp>();
  if (divisor.getDefiningOp<math::SqrtOp>() ||
      (sum && findSoftmaxSum(sum.getValue().getDefiningOp()) == sum))
    return divide(x, y);
  // A quarter of the largest f32 has a normal reciprocal.
  if (analysis.leastOf(divisor) >= 4 * leastNormal) {
    Value quarter = times(builder, y, 0.25);
    return arith::MulFOp::create(builder, x,
                                 times(builder, divide(createF32(builder, 1), quarter), 0.25));
  }
  Value factor = factorIntoRange(builder, y, 1 / leastNormal, 0x1p24, 0.25);
  Value dividend = arith::MulFOp::create(builder, x, factor);
  return divide(dividend, arith::MulFOp::create(builder, y, factor));
}

Value ScalarCode::copy(ImplicitLocOpBuilder &builder, Operation *op, ValueRange operands) const {
  if (Value step = emitQuantizingStep(builder, op, operands))
    return step;
  bool approximates = mayApproximate(op);
  if (approximates && isa<math::ExpOp, math::Exp2Op>(op))
    return approximateExp(builder, op, operands[0]);
  if (approximates && isa<arith::DivFOp>(op))
    return approximateQuotient(builder, op->getOperand(1), operands[0], operands[1]);
  // A quarter of the largest f32 has a normal reciprocal.
  if (isReciprocalInCell(op) && analysis.leastOf(op->getOperand(1)) >= 1)
    return times(builder, refinedReciprocal(builder, times(builder, operands[1], 0.25)), 0.25);

  // Other threads build kernels from the same body, so the copy must never use its values.
  IRMapping own;
  own.map(op->getOperands(), operands);
  Operation *copy = op->clone(own);
  copy->setOperands(operands);
  copy->removeDiscardableAttr(graph::decidesAttr);
  if (graph::dividesIntegers(op)) {
    Type type = op->getResult(0).getType();
    Value zero = arith::ConstantIntOp::create(builder, type, 0);
    Value one = arith::ConstantIntOp::create(builder, type, 1);
    Value byZero = arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, operands[1], zero);
    copy->setOperand(0, arith::SelectOp::create(builder, byZero, zero, operands[0]));
    copy->setOperand(1, arith::SelectOp::create(builder, byZero, one, operands[1]));
  }
  if (auto floating = dyn_cast<arith::ArithFastMathInterface>(copy)) {
    auto flags = approximates      ? arith::FastMathFlags::afn
                 : mayContract(op) ? arith::FastMathFlags::contract
                                   : arith::FastMathFlags::none;
    copy->setAttr(floating.getFastMathAttrName(), builder.getAttr<arith::FastMathFlagsAttr>(flags));
  }
  return builder.insert(copy)->getResult(0);
}

Value widen(ImplicitLocOpBuilder &builder, Value stored, Type elementType, Type computeType) {
  if (stored.getType() == computeType)
    return stored;
  if (isa<FloatType>(computeType) && elementType.isInteger())
    return arith::SIToFPOp::create(builder, computeType, stored);
  if (isa<FloatType>(computeType))
    return arith::ExtFOp::create(builder, computeType, stored);
  if (computeType.isInteger(1))
    return arith::CmpIOp::create(builder, arith::CmpIPredicate::ne, stored,
                                 arith::ConstantIntOp::create(builder, stored.getType(), 0));
  if (elementType.isUnsignedInteger())
    return arith::ExtUIOp::create(builder, computeType, stored);
  return arith::ExtSIOp::create(builder, computeType, stored);
}

Value narrow(ImplicitLocOpBuilder &builder, Value computed, Type storageType) {
  if (computed.getType() == storageType)
    return computed;
  if (auto widened = computed.getDefiningOp<arith::ExtFOp>();
      widened && widened.getIn().getType() == storageType && graph::isCode(storageType))
    return widened.getIn();
  if (isa<FloatType>(storageType))
    return arith::TruncFOp::create(builder, storageType, computed);
  if (computed.getType().isInteger(1))
    return arith::ExtUIOp::create(builder, storageType, computed);
  return arith::TruncIOp::create(builder, storageType, computed);
}

arith::AtomicRMWKind combinerOf(graph::ReduceKind kind, Type type) {
  using Kind = arith::AtomicRMWKind;
  bool isFloat = isa<FloatType>(type);
  switch (kind) {
  case graph::ReduceKind::Sum:
    return isFloat ? Kind::addf : Kind::addi;
  case graph::ReduceKind::Prod:
    return isFloat ? Kind::mulf : Kind::muli;
  case graph::ReduceKind::Max:
    return isFloat ? Kind::maximumf : Kind::maxs;
  case graph::ReduceKind::Min:
    return isFloat ? Kind::minimumf : Kind::mins;
  }
  llvm_unreachable("unknown reduction");
}

arith::AtomicRMWKind combinerOf(Operation *op) {
  auto reduce = dyn_cast<graph::RowReduceOp>(op);
  return combinerOf(reduce ? reduce.getKind() : graph::ReduceKind::Sum, op->getResult(0).getType());
}

TypedAttr identityOf(Operation *op) {
  OpBuilder builder(op->getContext());
  return arith::getIdentityValueAttr(combinerOf(op), op->getResult(0).getType(), builder,
                                     op->getLoc());
}

} // namespace warpsmith::schedules
