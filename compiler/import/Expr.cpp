#include "compiler/import/Expr.h"

#include "dialects/graph/evaluate/Array.h"

using namespace mlir;
using namespace mlir::arith;

namespace warpsmith::import {

Expr Expr::like(Expr other) const {
  if (other.value)
    return other;
  graph::Scalar number = isFloat() ? graph::ofReal(other.literal)
                                   : graph::ofInteger(static_cast<int64_t>(other.literal));
  return with(ConstantOp::create(*builder, value.getLoc(), toAttribute(number, value.getType())));
}

void Expr::unify(Expr &a, Expr &b) {
  if (a.value)
    b = a.like(b);
  else
    a = b.like(a);
}

template <typename FloatOp, typename SignedOp, typename UnsignedOp>
Expr Expr::binary(Expr a, Expr b) {
  unify(a, b);
  if (a.isFloat())
    return a.apply<FloatOp>(b);
  return a.isUnsigned ? a.apply<UnsignedOp>(b) : a.apply<SignedOp>(b);
}

Expr Expr::compare(Expr a, Expr b, CmpFPredicate real, CmpIPredicate whole,
                   CmpIPredicate unsignedWhole) {
  unify(a, b);
  Location loc = a.value.getLoc();
  if (a.isFloat())
    return a.with(CmpFOp::create(*a.builder, loc, real, a.value, b.value));
  return a.with(
      CmpIOp::create(*a.builder, loc, a.isUnsigned ? unsignedWhole : whole, a.value, b.value));
}

Expr operator+(Expr a, Expr b) { return Expr::binary<AddFOp, AddIOp>(a, b); }
Expr operator-(Expr a, Expr b) { return Expr::binary<SubFOp, SubIOp>(a, b); }
Expr operator*(Expr a, Expr b) { return Expr::binary<MulFOp, MulIOp>(a, b); }
Expr operator/(Expr a, Expr b) { return Expr::binary<DivFOp, DivSIOp, DivUIOp>(a, b); }
Expr operator%(Expr a, Expr b) { return Expr::binary<RemFOp, RemSIOp, RemUIOp>(a, b); }
Expr operator-(Expr a) { return a.isFloat() ? a.apply<NegFOp>() : 0 - a; }
Expr minimum(Expr a, Expr b) { return Expr::binary<MinimumFOp, MinSIOp, MinUIOp>(a, b); }
Expr maximum(Expr a, Expr b) { return Expr::binary<MaximumFOp, MaxSIOp, MaxUIOp>(a, b); }

Expr abs(Expr a) {
  if (a.isFloat())
    return a.apply<math::AbsFOp>();
  return a.isUnsigned ? a : a.apply<math::AbsIOp>();
}

Expr equal(Expr a, Expr b) {
  return Expr::compare(a, b, CmpFPredicate::OEQ, CmpIPredicate::eq, CmpIPredicate::eq);
}

Expr operator<(Expr a, Expr b) {
  return Expr::compare(a, b, CmpFPredicate::OLT, CmpIPredicate::slt, CmpIPredicate::ult);
}

Expr operator<=(Expr a, Expr b) {
  return Expr::compare(a, b, CmpFPredicate::OLE, CmpIPredicate::sle, CmpIPredicate::ule);
}

Expr isNaN(Expr a) {
  return a.with(CmpFOp::create(*a.builder, a.value.getLoc(), CmpFPredicate::UNO, a.value, a.value));
}

Expr select(Expr condition, Expr a, Expr b) {
  Expr::unify(a, b);
  return a.with(SelectOp::create(*a.builder, a.value.getLoc(), condition.value, a.value, b.value));
}

Expr Expr::cast(Type to, CodeRounding rounding) const {
  if (isa<FloatType>(to) && graph::isCode(to))
    return castToFloatCode(to, rounding);
  if (to.isInteger(1))
    return value.getType() == to
               ? *this
               : compare(*this, 0, CmpFPredicate::UNE, CmpIPredicate::ne, CmpIPredicate::ne);
  Expr result = isa<FloatType>(to) ? castToFloat(to) : castToInteger(to);
  result.isUnsigned = to.isUnsignedInteger(64);
  return result;
}

Expr Expr::castToFloat(Type to) const {
  Type compute = graph::getComputeType(to);
  Expr real = *this;
  if (!isFloat())
    real = isUnsigned || value.getType().isInteger(1) ? convert<UIToFPOp>(compute)
                                                      : convert<SIToFPOp>(compute);
  if (to.getIntOrFloatBitWidth() < real.value.getType().getIntOrFloatBitWidth() &&
      !value.getType().isInteger(1))
    real = real.convert<TruncFOp>(to);
  return real.convert<ExtFOp>(compute);
}

Expr Expr::castToFloatCode(Type to, CodeRounding rounding) const {
  Value real = castToFloat(builder->getF32Type()).value;
  ImplicitLocOpBuilder located(value.getLoc(), *builder);
  return {*builder, isa<Float8E8M0FNUType>(to)
                        ? roundToPowerOfTwo(located, real, rounding.ofScales, rounding.saturates)
                        : graph::roundToFloatCode(located, real, to, rounding.saturates)};
}

Expr Expr::castToInteger(Type to) const {
  Type compute = graph::getComputeType(to);
  Expr whole = *this;
  if (isFloat())
    whole = to.isUnsignedInteger(64) ? convert<FPToUIOp>(compute) : convert<FPToSIOp>(compute);
  if (value.getType().isInteger(1))
    return convert<ExtUIOp>(compute);
  unsigned width = to.getIntOrFloatBitWidth();
  if (width > whole.value.getType().getIntOrFloatBitWidth())
    return whole.convert<ExtSIOp>(compute);
  whole = whole.convert<TruncIOp>(builder->getIntegerType(width));
  return to.isUnsignedInteger() ? whole.convert<ExtUIOp>(compute) : whole.convert<ExtSIOp>(compute);
}

} // namespace warpsmith::import
