#include "passes/schedules/ScalarCode.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace warpsmith::schedules {

static bool isNarrowFloat(Type type) {
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() <= 16;
}

/// A small error in an operand makes a small error in the result. A floor or a comparison is not
/// like that: an approximate 6/3 would floor to 1.
static bool isContinuous(Operation *op) {
  return isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp, arith::NegFOp,
             arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp, arith::MinNumFOp,
             arith::SelectOp, math::AbsFOp, math::ErfOp, math::ExpOp, math::Exp2Op, math::FmaOp,
             math::RsqrtOp, math::SqrtOp, math::TanhOp, graph::RowReduceOp>(op);
}

bool ScalarCode::toleratesError(OpOperand &use) const {
  Operation *user = use.getOwner();
  if (auto store = dyn_cast<graph::StoreOp>(user))
    return isNarrowFloat(store.getTensorType().getElementType());
  if (isa<graph::YieldOp>(user)) {
    auto product = dyn_cast<graph::Product>(user->getParentOp());
    return isNarrowFloat(product ? product.getFactorType()
                                 : cast<graph::AttentionOp>(user->getParentOp()).getFactorType());
  }
  if (auto cast = dyn_cast<arith::TruncFOp>(user))
    return isNarrowFloat(cast.getType());
  if (auto isNan = dyn_cast<arith::CmpFOp>(user))
    return isNan.getLhs() == isNan.getRhs();
  return isContinuous(user) && mayApproximate.contains(user);
}

ScalarCode::ScalarCode(Block &body) {
  for (Operation &op : llvm::reverse(body))
    if (llvm::all_of(op.getUses(), [&](OpOperand &use) { return toleratesError(use); }))
      mayApproximate.insert(&op);
}

static bool dividesIntegers(Operation *op) {
  return isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp, arith::FloorDivSIOp,
             arith::CeilDivSIOp, arith::CeilDivUIOp>(op);
}

/// Such a quotient is often exactly halfway between two codes, and the model says which it takes.
static bool isRoundedToCode(Operation *op) {
  return llvm::any_of(op->getUsers(), [](Operation *user) {
    if (isa<arith::MinimumFOp, arith::MaximumFOp, arith::MinNumFOp, arith::MaxNumFOp>(user))
      return isRoundedToCode(user);
    return isa<arith::TruncFOp>(user) && graph::isCode(user->getResult(0).getType());
  });
}

Value ScalarCode::copy(ImplicitLocOpBuilder &builder, Operation *op, ValueRange operands) const {
  // Other threads build kernels from the same body, so the copy must never use its values.
  IRMapping own;
  own.map(op->getOperands(), operands);
  Operation *copy = op->clone(own);
  copy->setOperands(operands);
  if (dividesIntegers(op)) {
    Type type = op->getResult(0).getType();
    Value zero = arith::ConstantIntOp::create(builder, type, 0);
    Value one = arith::ConstantIntOp::create(builder, type, 1);
    Value byZero = arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, operands[1], zero);
    copy->setOperand(0, arith::SelectOp::create(builder, byZero, zero, operands[0]));
    copy->setOperand(1, arith::SelectOp::create(builder, byZero, one, operands[1]));
  }
  if (auto floating = dyn_cast<arith::ArithFastMathInterface>(copy)) {
    // A product with two users must round for both: fused into one, `x*s - max(x*s)` is not zero.
    bool fuses =
        isa<arith::AddFOp, arith::SubFOp>(op) || (isa<arith::MulFOp>(op) && op->hasOneUse());
    auto flags = fuses ? arith::FastMathFlags::contract : arith::FastMathFlags::none;
    if (mayApproximate.contains(op) && isContinuous(op) &&
        !(isa<arith::DivFOp>(op) && isRoundedToCode(op)))
      flags = flags | arith::FastMathFlags::afn;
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

arith::AtomicRMWKind combinerOf(graph::RowReduceOp op) {
  using Kind = arith::AtomicRMWKind;
  bool isFloat = isa<FloatType>(op.getType());
  switch (op.getKind()) {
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

TypedAttr identityOf(graph::RowReduceOp op) {
  OpBuilder builder(op.getContext());
  return arith::getIdentityValueAttr(combinerOf(op), op.getType(), builder, op.getLoc());
}

} // namespace warpsmith::schedules
