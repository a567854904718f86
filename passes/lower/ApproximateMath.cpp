#include "passes/lower/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;

namespace warpsmith::lower {
#define GEN_PASS_DEF_APPROXIMATEMATH
#include "passes/lower/Passes.h.inc"

namespace {

/// Builds the approximations, in front of the op that they replace.
class Approximator {
public:
  explicit Approximator(Operation *op) : builder(op->getLoc(), op) {}

  Value exp(Value x) { return exp2(multiply(x, constant(std::numbers::log2e))); }
  Value exp2(Value x) { return call("llvm.nvvm.ex2.approx.ftz.f32", x); }
  Value sqrt(Value x) { return call("llvm.nvvm.sqrt.approx.f", x); }
  Value rsqrt(Value x) { return call("llvm.nvvm.rsqrt.approx.f", x); }
  Value tanh(Value x) { return call("llvm.tanh.f32", x, LLVM::FastmathFlags::afn); }

  /// Multiplies by the reciprocal, so that a row's elements can share it.
  Value divide(Value x, Value y) {
    APFloat divisor(0.0f);
    if (matchPattern(y, m_ConstantFloat(&divisor)))
      return multiply(x, constant(1 / divisor.convertToDouble()));
    return multiply(x, call("llvm.nvvm.rcp.approx.ftz.f", y));
  }

  /// atanh(erf(x)) is nearly an odd quintic; this fit is within 1e-4 of erf, well under the error
  /// of the tanh instruction. The square is capped where erf is 1, before the quintic turns back.
  Value erf(Value x) {
    Value square = arith::MinNumFOp::create(builder, multiply(x, x), constant(25));
    Value factor =
        math::FmaOp::create(builder, square, constant(-0.00198853), constant(0.10466825));
    factor = math::FmaOp::create(builder, square, factor, constant(1.12784635));
    return tanh(multiply(x, factor));
  }

private:
  Value constant(double value) {
    return arith::ConstantOp::create(builder, builder.getF32FloatAttr(float(value)));
  }
  Value multiply(Value x, Value y) { return arith::MulFOp::create(builder, x, y); }
  Value call(StringRef intrinsic, Value x, LLVM::FastmathFlags flags = {}) {
    return LLVM::CallIntrinsicOp::create(builder, TypeRange{x.getType()},
                                         builder.getStringAttr(intrinsic), x,
                                         builder.getAttr<LLVM::FastmathFlagsAttr>(flags))
        .getResult(0);
  }

  ImplicitLocOpBuilder builder;
};

Value approximate(Operation *op) {
  Approximator fast(op);
  Value x = op->getOperand(0);
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::DivFOp divide) { return fast.divide(x, divide.getRhs()); })
      .Case([&](math::ErfOp) { return fast.erf(x); })
      .Case([&](math::ExpOp) { return fast.exp(x); })
      .Case([&](math::Exp2Op) { return fast.exp2(x); })
      .Case([&](math::RsqrtOp) { return fast.rsqrt(x); })
      .Case([&](math::SqrtOp) { return fast.sqrt(x); })
      .Case([&](math::TanhOp) { return fast.tanh(x); })
      .Default(Value());
}

struct ApproximateMath : impl::ApproximateMathBase<ApproximateMath> {
  void runOnOperation() override {
    getOperation().walk([](arith::ArithFastMathInterface op) {
      arith::FastMathFlagsAttr flags = op.getFastMathFlagsAttr();
      if (!flags || !bitEnumContainsAll(flags.getValue(), arith::FastMathFlags::afn))
        return;
      if (Value replacement = op->getResult(0).getType().isF32() ? approximate(op) : Value()) {
        op->getResult(0).replaceAllUsesWith(replacement);
        op->erase();
        return;
      }
      // libdevice's fast sine and logarithm lose all accuracy in parts of their range.
      auto exact = bitEnumClear(flags.getValue(), arith::FastMathFlags::afn);
      op->setAttr(op.getFastMathAttrName(), arith::FastMathFlagsAttr::get(op.getContext(), exact));
    });
  }
};

} // namespace
} // namespace warpsmith::lower
