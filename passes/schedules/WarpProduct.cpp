#include "passes/schedules/WarpProduct.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

/// The mantissa bits of an f32 that the tensor cores ignore.
static constexpr int32_t belowTf32 = 0x1FFF;

static Value isSmallerThan(KernelBuilder &kernel, Value x, float limit) {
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
static Value roundedToTf32(KernelBuilder &kernel, Value frag) {
  return kernel.map(layoutOf(frag), frag, [&](ValueRange x) {
    Value rounded = onBits<arith::AddIOp>(kernel, x[0], (belowTf32 + 1) / 2);
    return arith::SelectOp::create(kernel, isSmallerThan(kernel, x[0], 0x1.ffcp127f), rounded,
                                   x[0]);
  });
}

/// The part of each element that the tensor cores see, and the part that they do not. Both are
/// zero for an infinity, which takes part only in the main product.
static std::pair<Value, Value> split(KernelBuilder &kernel, Value frag) {
  Layout layout = layoutOf(frag);
  Value finite = kernel.map(layout, frag, [&](ValueRange x) {
    Value zero = arith::ConstantOp::create(kernel, kernel.getF32FloatAttr(0));
    return arith::SelectOp::create(kernel, isSmallerThan(kernel, x[0], INFINITY), x[0], zero);
  });
  Value low = kernel.map(layout, finite, [&](ValueRange x) {
    return arith::SubFOp::create(kernel, x[0], onBits<arith::AndIOp>(kernel, x[0], ~belowTf32));
  });
  return {finite, low};
}

Value WarpProduct::add(KernelBuilder &kernel, Value left, Value right, Value sums) const {
  auto mma = [&](Value a, Value b) {
    sums = MmaOp::create(kernel, FragType::get(kernel.getF32Type(), layout), a, b, sums);
  };
  bool isF32 = cast<FragType>(left.getType()).getElementType().isF32();
  if (isF32 && allowsTf32) {
    left = roundedToTf32(kernel, left);
    right = roundedToTf32(kernel, right);
  } else if (isF32) {
    auto [leftHigh, leftLow] = split(kernel, left);
    auto [rightHigh, rightLow] = split(kernel, right);
    mma(leftLow, rightHigh);
    mma(leftHigh, rightLow);
  }
  mma(left, right);
  return sums;
}

} // namespace warpsmith::schedules
